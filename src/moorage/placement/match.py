"""Giving every job of a run a host of its own, where jobs and hosts come in kinds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job", bound=Hashable)
Group = TypeVar("Group", bound=Hashable)


def match(
    jobs: Sequence[Job], suitable: Mapping[Job, Sequence[Group]], sizes: Mapping[Group, int]
) -> list[Group | None]:
    """A group for as many jobs as can have one, each as early in its `suitable` as may be.

    Taking the first that suits is not enough: a job that suits any host may take the only host
    that suits another. So a job that finds all its groups full asks their tenants to move.
    """
    if len(jobs) == 1:
        return [next((group for group in suitable[jobs[0]] if sizes[group]), None)]
    seating = _Seating(suitable, sizes)
    for job, count in Counter(jobs).items():
        for _ in range(seating.fill(job, count)):
            if not seating.make_room(job, set()):
                break
    seats = {job: seating.seats_of(job) for job in suitable}
    return [next(seats[job], None) for job in jobs]


class _Seating(Generic[Job, Group]):
    def __init__(self, suitable: Mapping[Job, Sequence[Group]], sizes: Mapping[Group, int]) -> None:
        self._suitable = suitable
        self._room = dict(sizes)
        self._tenants: dict[Group, Counter[Job]] = defaultdict(Counter)

    def fill(self, job: Job, count: int) -> int:
        """Returns how many found no room."""
        for group in self._suitable[job]:
            if count == 0:
                break
            if taken := min(count, self._room[group]):
                self._tenants[group][job] += taken
                self._room[group] -= taken
                count -= taken
        return count

    def make_room(self, job: Job, asked: set[Job]) -> bool:
        asked.add(job)
        if self.fill(job, 1) == 0:
            return True
        for group in self._suitable[job]:
            tenants = self._tenants[group]
            for tenant in +tenants:
                if tenant not in asked and self.make_room(tenant, asked):
                    tenants[tenant] -= 1
                    tenants[job] += 1
                    return True
        return False

    def seats_of(self, job: Job) -> Iterator[Group]:
        taken = (group for group in self._suitable[job] if group in self._tenants)
        return (group for group in taken for _ in range(self._tenants[group][job]))
