"""Assigning tasks on 1,000 simulated hosts, beside dstack."""

import statistics

from benchmarks.crowd import CLIENTS, seconds_to_assign, time_plans
from benchmarks.figures import Figure, ms
from benchmarks.large_server import large_server
from benchmarks.peer_server import offline

HOSTS = 1000
TASKS = 100


def on_a_new_server():
    with large_server(HOSTS, gpus=1) as server:
        plans = time_plans(server.url)
        return plans | {"assign_seconds": seconds_to_assign(server.url, range(TASKS))}


def measure():
    # Before and after the peer's minutes, since the machine's speed drifts.
    ours = [on_a_new_server() for _ in range(3)]
    peer = offline("on_hosts", HOSTS, TASKS)
    ours += [on_a_new_server() for _ in range(2)]
    assert {each["offers"] for each in (*ours, peer)} == {HOSTS}
    for what, key, factor in (
        (f"{TASKS} tasks from {CLIENTS} clients, until all are assigned", "assign_seconds", 100),
        (f"A plan on {HOSTS:,} hosts", "seconds", 20),
    ):
        took = statistics.median(each[key] for each in ours)
        beside = f"dstack {ms(peer[key])}: {peer[key] / took:.0f}x"
        yield Figure(what, ms(took), beside, f">= {factor}x", peer[key] >= factor * took)
