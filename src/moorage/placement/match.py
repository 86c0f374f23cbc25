"""Giving every job of a run a host of its own, where jobs and hosts come in kinds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

Job = TypeVar("Job", bound=Hashable)
Group = TypeVar("Group", bound=Hashable)


def match(
    jobs: Sequence[Job], suitable: Mapping[Job, Sequence[Group]], sizes: Mapping[Group, int]
) -> list[Group | None]:
    """A group for as many jobs as can have one, each as early in its `suitable` as may be.

    Taking the first that suits is not enough: a job that suits any host may take the only host
    that suits another. So a job that finds all its groups full asks their tenants to move.
    """
    tenants: dict[Group, Counter[Job]] = defaultdict(Counter)
    room = dict(sizes)

    def fill(job: Job, count: int) -> int:
        """Returns how many found no room."""
        for group in suitable[job]:
            if count == 0:
                break
            if taken := min(count, room[group]):
                tenants[group][job] += taken
                room[group] -= taken
                count -= taken
        return count

    def seat(job: Job, asked: set[Job]) -> bool:
        asked.add(job)
        if fill(job, 1) == 0:
            return True
        for group in suitable[job]:
            for tenant in +tenants[group]:
                if tenant not in asked and seat(tenant, asked):
                    tenants[group][tenant] -= 1
                    tenants[group][job] += 1
                    return True
        return False

    for job, count in Counter(jobs).items():
        for _ in range(fill(job, count)):
            if not seat(job, set()):
                break

    seats = {
        job: iter([g for g in groups if g in tenants for _ in range(tenants[g][job])])
        for job, groups in suitable.items()
    }
    return [next(seats[job], None) for job in jobs]
