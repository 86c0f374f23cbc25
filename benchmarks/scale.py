"""10,000 simulated hosts and 50,000 running runs, and how the cost grows on the way there."""

import statistics
import time
from dataclasses import dataclass

from benchmarks.crowd import seconds_to_assign
from benchmarks.figures import Figure, ms, seconds
from benchmarks.large_server import large_server
from benchmarks.scale_plot import draw
from moorage.model.hardware import GIB, MIB

HOSTS = (100, 300, 1000, 3000, 10_000)
RUNS_FOR_EACH_HOST = 5
CLIENTS = 32
PLOT = "docs/scale.svg"


@dataclass(frozen=True)
class Cost:
    hosts: int
    runs: int
    placing_seconds: float
    plan_seconds: float
    slow_plan_seconds: float
    """The 99th percentile."""
    peak_bytes: int
    restart_seconds: float
    """Until it has answered a plan."""
    reconnection_seconds: float
    """Until every host is ready again."""


def cost_at(hosts):
    runs = RUNS_FOR_EACH_HOST * hosts
    with large_server(hosts, gpus=8) as server:
        placing = seconds_to_assign(server.url, range(runs), CLIENTS)
        plans = _plans_through_a_round_of_samples(server)
        peak_bytes = server.peak_bytes
        server.close()
        restart = seconds(lambda: (server.start(), server.plan()))
        reconnection = restart + seconds(lambda: server.await_hosts(hosts))
        assert server.gauge("runs", 'status="running"') == runs
        peak_bytes = max(peak_bytes, server.peak_bytes)
    usual, slow = statistics.median(plans), statistics.quantiles(plans, n=100)[-1]
    return Cost(hosts, runs, placing, usual, slow, peak_bytes, restart, reconnection)


def _plans_through_a_round_of_samples(server):
    plans = []
    for _ in range(500):
        plans.append(seconds(server.plan))
        time.sleep(0.02)
    return plans


def measure():
    costs = [cost_at(hosts) for hosts in HOSTS]
    draw(costs, PLOT)
    tenth, full = costs[-3], costs[-1]
    rate, slow, peak = full.runs / full.placing_seconds, full.slow_plan_seconds, full.peak_bytes
    yield Figure("Runs placed a second", f"{rate:.0f}", "", ">= 500", rate >= 500)
    usual = f"median {ms(full.plan_seconds)}"
    yield Figure("A plan, 99th percentile", ms(slow), usual, "< 50 ms", slow < 0.05)
    yield Figure("Peak memory", f"{peak / MIB:.0f} MiB", "", "< 1 GiB", peak < GIB)
    again = f"every host ready in {full.reconnection_seconds:.1f} s"
    took = full.restart_seconds
    yield Figure("Serving after a restart", f"{took:.1f} s", again, "< 10 s", took < 10)
    for what, field in (
        ("time to place them", "placing_seconds"),
        ("a plan", "plan_seconds"),
        ("memory", "peak_bytes"),
        ("a restart", "restart_seconds"),
    ):
        growth = getattr(full, field) / getattr(tenth, field)
        yield Figure(
            f"10x the hosts and runs: {what}", f"{growth:.1f}x", "", "<= 10x", growth <= 10
        )
