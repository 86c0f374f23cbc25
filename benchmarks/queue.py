"""A seeded workload through the queue, beside strict order and beside starting whatever fits."""

import heapq
import operator
import random
import statistics
from collections import deque
from dataclasses import dataclass
from functools import cache

from benchmarks.figures import Figure, ms, seconds
from benchmarks.paper import PaperFleet
from benchmarks.queue_plot import draw
from tests.simulation.world import task

HOSTS, RUNS, LOAD = 32, 5000, 0.95
USERS = [f"user-{number}" for number in range(10)]
SIZES = {1: 80, 2: 8, 4: 5, 8: 4, 16: 2, 32: 1}
LIMITS = [minutes * 60 for minutes in (15, 30, 60, 120, 240, 480, 720, 1440, 2880, 4320)]
HOUR = 3600


@dataclass(frozen=True)
class Work:
    user: str
    gpus: int
    seconds: float
    limit: int
    arrives_at: float


@dataclass(frozen=True)
class Outcome:
    utilisation: float
    """While any run is waiting."""
    waits: dict[Work, float]

    def hours(self, **wanted):
        """The median and the 95th percentile of such runs' waits."""
        alike = (w for w in self.waits if all(getattr(w, k) == v for k, v in wanted.items()))
        cuts = statistics.quantiles((self.waits[w] / HOUR for w in alike), n=20, method="inclusive")
        return cuts[9], cuts[18]


def workload(count, seed=0):
    """The first user submits ten times as much as the last. All overstate their durations."""
    chance = random.Random(seed)
    users = chance.choices(USERS, [1 / rank for rank in range(1, len(USERS) + 1)], k=count)
    sizes = chance.choices(list(SIZES), list(SIZES.values()), k=count)
    lengths = [min(1800 * chance.lognormvariate(0, 1.5), 24 * HOUR) for _ in range(count)]
    gap = sum(map(operator.mul, sizes, lengths)) / count / (HOSTS * 8 * LOAD)
    works, now = [], 0.0
    for user, gpus, length in zip(users, sizes, lengths, strict=True):
        now += chance.expovariate(1 / gap)
        guess = length * chance.uniform(1, 3)
        works.append(Work(user, gpus, length, next(n for n in LIMITS if n >= guess), now))
    return works


@cache
def spec_of(gpus, limit):
    resources = {"gpu": min(gpus, 8), "cpu": "1..", "disk": "1GB.."}
    retry = {"on_events": ["no-capacity"], "duration": "52w"}
    return task(None, nodes=max(gpus // 8, 1), resources=resources, max_duration=limit, retry=retry)


def play(works, *, queue=False, one_at_a_time=False, with_limits=True):
    fleet = PaperFleet(HOSTS, USERS, queue=queue)
    coming, arrived, submitted, endings = deque(works), deque(), {}, []
    waits, busy_gpus, busy_seconds, waiting_seconds = {}, 0, 0.0, 0.0
    while coming or endings:
        now = min(coming[0].arrives_at if coming else 1e18, endings[0][0] if endings else 1e18)
        if submitted:
            waiting_seconds += now - fleet.clock.seconds
            busy_seconds += (now - fleet.clock.seconds) * busy_gpus
        fleet.clock.seconds = now
        if coming and coming[0].arrives_at == now:
            arrived.append(coming.popleft())
        else:
            _, run_id, gpus = heapq.heappop(endings)
            fleet.end(run_id)
            busy_gpus -= gpus
        while True:
            if arrived and not (one_at_a_time and submitted):
                work = arrived.popleft()
                spec = spec_of(work.gpus, work.limit if with_limits else None)
                submitted[fleet.submit(work.user, spec)] = work
            for run_id in fleet.schedule():
                work = submitted.pop(run_id)
                waits[work], busy_gpus = now - work.arrives_at, busy_gpus + work.gpus
                heapq.heappush(endings, (now + work.seconds, run_id, work.gpus))
            if submitted or not arrived:
                break
    assert len(waits) == len(works)
    return Outcome(busy_seconds / waiting_seconds / (HOSTS * 8), waits)


def outcomes():
    works = workload(RUNS)
    return {
        "Moorage's queue": play(works, queue=True),
        "The queue, with no max_duration": play(works, queue=True, with_limits=False),
        "Strict order": play(works, one_at_a_time=True),
        "Whatever fits": play(works),
    }


def cycle_seconds(waiting=10_000):
    fleet, running, samples = PaperFleet(HOSTS, USERS, queue=True), [], []
    for work in workload(waiting + HOSTS * 8, seed=1):
        fleet.submit(work.user, spec_of(work.gpus, work.limit))
    chance = random.Random(0)
    running += fleet.schedule()
    for _ in range(100):
        fleet.clock.seconds += 10
        fleet.end(running.pop(chance.randrange(len(running))))
        samples.append(seconds(lambda: running.extend(fleet.schedule())))
    return statistics.median(samples), max(samples)


def measure():
    found = outcomes()
    draw(found, list(SIZES), USERS, "docs/queue.svg")
    ours, _, strict, _ = found.values()

    def row(what, show, target="", is_met=True):
        first, *others = ((name, show(outcome)) for name, outcome in found.items())
        return Figure(what, first[1], "; ".join(": ".join(o) for o in others), target, is_met)

    def waits(**wanted):
        return lambda outcome: "{:.2f} / {:.2f}".format(*outcome.hours(**wanted))

    what = "GPU utilisation while work waits"
    yield row(what, lambda each: f"{each.utilisation:.1%}", ">= 90%", ours.utilisation >= 0.9)
    *smaller, largest = SIZES
    for gpus in smaller:
        yield row(f"Hours waited, median / 95%: {gpus} GPUs", waits(gpus=gpus))
    is_met = ours.hours(gpus=largest)[1] <= strict.hours(gpus=largest)[1]
    what = f"Hours waited, median / 95%: {largest} GPUs"
    yield row(what, waits(gpus=largest), "95% <= strict", is_met)
    for user in USERS:
        yield row(f"Hours waited, median / 95%: {user}", waits(user=user))
    median, slowest = cycle_seconds()
    what = "A cycle with 10,000 waiting runs, after a job ends"
    yield Figure(what, f"{ms(median)} (slowest {ms(slowest)})", "", "< 20 ms", median < 0.02)
