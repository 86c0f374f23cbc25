"""Giving every job of a run a host of its own, where jobs and hosts come in kinds."""

from collections import Counter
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
    tenants: dict[Group, Counter[Job]] = {group: Counter() for group in sizes}

    def seat(job: Job, asked: set[Job]) -> bool:
        asked.add(job)
        for group in suitable[job]:
            if tenants[group].total() < sizes[group]:
                tenants[group][job] += 1
                return True
        for group in suitable[job]:
            for tenant in +tenants[group]:
                if tenant not in asked and seat(tenant, asked):
                    tenants[group][tenant] -= 1
                    tenants[group][job] += 1
                    return True
        return False

    for job, count in Counter(jobs).items():
        for _ in range(count):
            if not seat(job, set()):
                break

    seats = {
        job: iter([group for group in groups for _ in range(tenants[group][job])])
        for job, groups in suitable.items()
    }
    return [next(seats[job], None) for job in jobs]
