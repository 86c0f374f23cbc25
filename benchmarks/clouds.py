"""A plan over a large catalog, from the request's spec to its reply's bytes."""

import itertools
import statistics

from pydantic_core import to_json

from benchmarks.figures import Figure, ms, seconds
from moorage.model.cloud import Catalog, CloudOffer, MachineSize
from moorage.model.hardware import GIB, GpuModel
from moorage.server.views.plans import plan_view
from tests.simulation.world import run_in_world, task

TYPES, REGIONS = 1000, 25
REQUESTS = {
    "any machine": {},
    "1 GPU, spot or not, under $5": {"gpu": 1},
}


def catalog(now):
    """Every type has a size of its own, which is the worst case. One in ten has GPUs."""
    offers = []
    for number in range(TYPES):
        model = GpuModel("nvidia", ("T4", "L4", "A100", "H100")[number // 10 % 4], 24 * GIB)
        gpus = (model,) * 2 ** (number // 40 % 4) * (number % 10 == 0)
        size = MachineSize("x86", 2 ** (1 + number % 7), (8 + number) * GIB, gpus)
        for region, is_spot in itertools.product(range(REGIONS), (False, True)):
            price = (20_000 + number * 7919 % 5_000_000 + region * 1000) // (1 + is_spot)
            offers.append(CloudOffer(f"region-{region}", f"type-{number}", size, is_spot, price))
    zones = {f"region-{n}": tuple(f"region-{n}{zone}" for zone in "abc") for n in range(REGIONS)}
    return Catalog(tuple(offers), zones, now)


def measure():
    figures, memories = [], itertools.count(1)

    async def scenario(world):
        await world.start_server()
        await world.add_cloud(spot_policy="auto")
        world.state.inventory.clouds[0].put(catalog(world.clock.now()))

        def plan(resources):
            # A request that was never made before, so that no earlier search is of use.
            fields = {"resources": resources | {"memory": f"{next(memories) / 100}GB.."}}
            fields |= {"spot_policy": "auto", "max_price": 5} if resources else {}
            spec = task("run", **fields)
            planned = world.plan("run", **fields)
            assert planned.outcome.launches
            to_json(plan_view(planned, world.caller, spec, spec, None, []))

        for name, resources in REQUESTS.items():
            median = statistics.median(seconds(lambda: plan(resources)) for _ in range(30))  # noqa: B023
            what = f"A plan over {TYPES * REGIONS * 2:,} offers: {name}"
            figures.append(Figure(what, ms(median), "", "< 50 ms", median < 0.05))

    run_in_world(scenario)
    return figures
