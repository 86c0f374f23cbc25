"""What `place` can answer."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from moorage.model.cluster import Demand
from moorage.model.fleet import Fleet, Instance
from moorage.placement.cloud_survey import CloudFinding
from moorage.placement.cluster_survey import ClusterSurvey, Finding
from moorage.placement.fit import Claim, Fits, Misfits
from moorage.placement.inventory import Berth, Holder, Horizon, Host
from moorage.placement.request import Excess, Request
from moorage.placement.survey import Pick


@dataclass(frozen=True, slots=True)
class Order:
    """What goes to a cluster's scheduler, which has the last word."""

    survey: ClusterSurvey
    demands: tuple[Demand, ...]
    """By job number."""
    berths: tuple[Berth, ...] = ()
    """Where a fleet's queue expects the jobs, if it does."""

    def berth(self, job: int) -> Berth | None:
        return self.berths[job] if self.berths else None


@dataclass(frozen=True, slots=True)
class Want:
    """What a run must have, of all that an elastic fleet's own jobs hold."""

    places: int
    """Under `nodes.max`."""
    cluster: ClusterSurvey | None = None
    """Set if it must also have room on the nodes of that."""
    is_enough: bool = True
    """With that it would start, as far as we can see."""


@dataclass(frozen=True, slots=True)
class Placed:
    fleet: Fleet
    picks: tuple[Pick, ...]
    """One for each job, in order. Empty with `order`."""
    order: Order | None = None
    launches: tuple[Instance, ...] = ()
    """Those of the picks' instances that are yet to be launched."""

    @property
    def gpus(self) -> list[int]:
        """By job."""
        if self.order:
            return [demand.least.gpus for demand in self.order.demands]
        shapes = ((pick.instance.shape, pick.blocks) for pick in self.picks)
        return [len(shape.share(blocks).gpus) if shape else 0 for shape, blocks in shapes]

    @property
    def price_microdollars(self) -> int:
        """For one hour of the blocks that it takes."""
        return sum(
            pick.instance.listing.price_microdollars * len(pick.blocks) // len(shape.blocks)
            for pick in self.picks
            if (shape := pick.instance.shape)
        )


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
    NO_VOLUMES = auto()


class Source(Enum):
    """What a fleet's verdict comes from."""

    HOSTS = auto()
    CLUSTER = auto()
    CLOUD = auto()
    CEILING = auto()
    DISK = auto()
    QUOTA = auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A host that is no help now. `fits` is None if that is not for lack of room."""

    host: Host
    fits: Fits | None
    refusal: str | None

    @property
    def short_claims(self) -> list[Claim]:
        free = self.host.standing.available[Horizon.NOW]
        claims = self.fits.claims if self.fits else ()
        return [claim for claim in claims if claim.found(free) < claim.count]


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
    has_full_hosts: bool = False
    """Some of all those lack nothing but room."""
    awaited: tuple[Pick, ...] = ()
    """Blocks that the run would take, and that are free or about to be."""
    port: int | None = None
    """What each of the jobs must have to itself there."""
    source: Source = Source.HOSTS
    disk: tuple[str, Holder] | None = None
    """A volume that it needs, and who has that."""
    excess: Excess | None = None
    findings: tuple[Finding, ...] = ()
    """This and the rest are for an elastic fleet. Its clusters, the most promising first."""
    clouds: tuple[CloudFinding, ...] = ()
    instances: int = 0
    """All that count towards `nodes.max`."""
    needed: int = 0
    """How many more the run would take."""
    displaced: tuple[Instance, ...] = ()
    """Idle ones that must go, for those to fit."""
    berths: tuple[Berth, ...] = ()
    """Like `awaited`, on a cluster's nodes."""
    want: Want | None = None
    """Set if the queue goes by this, and not by the blocks of the present hosts."""

    @property
    def was_refused(self) -> bool:
        """And no host is merely full."""
        refused = any(obstacle.refusal is not None for obstacle in self.obstacles)
        return self.verdict is Verdict.BUSY and refused and not self.has_full_hosts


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

    @property
    def fleet(self) -> Fleet | None:
        """The one that it waits for."""
        return None if self.verdict is Verdict.NEVER else self.fleets[0].fleet
