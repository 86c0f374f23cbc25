"""`place` on a large inventory."""

import itertools
import random
import statistics

from benchmarks.figures import Figure, ms, seconds
from moorage.placement.place import place
from tests.placement.scenes import fleet, host, inventory, request

HOSTS = 10_000
SHAPES = list(itertools.product([64, 128], [4, 8], ["H100", "A100", "L4", "L40S", "B200"]))


def wanting(gpu, **fields):
    return request(resources={"gpu": gpu}, **fields)


REQUESTS = {
    "1 GPU": wanting(1),
    "16 nodes of H100:8": wanting("H100:8", nodes=16),
    "900 nodes, which must wait": wanting("1..", nodes=900),
    "a GPU that no host has": wanting("T4"),
}


def measure():
    chance = random.Random(0)
    hosts = []
    for _ in range(HOSTS):
        cpus, gpus, model = chance.choice(SHAPES)
        held = "".join(chance.choices(".aA", [4, 5, 1], k=gpus)) * (chance.random() < 0.95)
        hosts.append(host(cpus, gpus, model, blocks="auto", held=held))
    large = inventory(fleet("large", *hosts, placement="cluster"))
    for name, each in REQUESTS.items():
        median = statistics.median(seconds(lambda: place(large, each)) for _ in range(50))  # noqa: B023
        what = f"place on {HOSTS:,} hosts of {len(SHAPES)} shapes: {name}"
        yield Figure(what, ms(median), "", "< 5 ms", median < 0.005)
