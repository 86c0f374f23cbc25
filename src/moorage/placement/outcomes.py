"""What `place` can answer."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from moorage.model.cluster import Demand
from moorage.model.fleet import Fleet
from moorage.placement.cluster_survey import ClusterSurvey, Finding
from moorage.placement.fit import Fits, Misfits
from moorage.placement.inventory import Host
from moorage.placement.request import Request
from moorage.placement.survey import Pick


@dataclass(frozen=True, slots=True)
class Order:
    """What goes to a cluster's scheduler, which has the last word."""

    survey: ClusterSurvey
    demands: tuple[Demand, ...]
    """By job number."""


@dataclass(frozen=True, slots=True)
class Placed:
    fleet: Fleet
    picks: tuple[Pick, ...]
    """One for each job, in order. Empty with `order`."""
    order: Order | None = None


class Verdict(IntEnum):
    NEVER = 0
    BUSY = 1
    RELEASING = 2


class Bar(Enum):
    """Why a fleet is closed to a run, whatever it holds."""

    ADMINS_ONLY = auto()
    BY_NAME_ONLY = auto()
    NOT_A_CLUSTER = auto()
    NO_CONTAINER = auto()
    NO_HOSTS = auto()
    NO_VOLUMES = auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A host that is no help now. `fits` is None if that is not for lack of room."""

    host: Host
    fits: Fits | None
    refusal: str | None


@dataclass(frozen=True, slots=True)
class FleetReport:
    fleet: Fleet
    verdict: Verdict
    bar: Bar | None
    hosts: int
    jobs_with_room: int = 0
    jobs_with_room_if_empty: int = 0
    misfits: tuple[tuple[Misfits, int], ...] = ()
    """Hosts that suit no job of the run, counted by cause."""
    obstacles: tuple[Obstacle, ...] = ()
    """The first few of `obstacle_count`."""
    obstacle_count: int = 0
    awaited: tuple[Pick, ...] = ()
    """Blocks that the run would take, and that are free or about to be."""
    port: int | None = None
    """What each of the jobs must have to itself there."""
    findings: tuple[Finding, ...] = ()
    """For an elastic fleet, in place of all that: its clusters, the most promising first."""


@dataclass(frozen=True, slots=True)
class Blocked:
    request: Request
    fleets: tuple[FleetReport, ...]
    """The most promising first."""

    @property
    def jobs(self) -> int:
        return len(self.request.jobs)

    @property
    def verdict(self) -> Verdict:
        return self.fleets[0].verdict if self.fleets else Verdict.NEVER

    @property
    def is_queued(self) -> bool:
        return self.verdict is Verdict.BUSY and self.fleets[0].fleet.has_queue
