"""What a service has beyond any other run: its scale, and its deployments."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from moorage.model.attempt import Attempt
from moorage.model.replicas import bounds_of, groups_of
from moorage.model.run_spec import RunSpec
from moorage.spec.service import Service

ROOM_PATIENCE = timedelta(minutes=10)
"""How long a rollout's replica may wait for room."""


@dataclass(frozen=True, slots=True)
class Deployment:
    num: int
    spec: RunSpec


@dataclass(frozen=True, slots=True)
class Scale:
    """How many replicas a group should have."""

    group: str
    replicas: int
    changed_at: datetime

    def under_load(self, group: Service, rps: float, *, is_needed: bool, now: datetime) -> Self:
        """`is_needed` keeps one replica, however low the rate."""
        if (scaling := group.scaling) is None:
            return self
        least, most = bounds_of(group)
        wanted = max(least, math.ceil(min(rps / scaling.target, most)), is_needed)
        delay = scaling.scale_up_delay if wanted > self.replicas else scaling.scale_down_delay
        is_due = self.replicas == 0 or (now - self.changed_at).total_seconds() >= delay
        if wanted == self.replicas or not is_due:
            return self
        return replace(self, replicas=wanted, changed_at=now)


@dataclass(frozen=True, slots=True)
class Serving:
    scales: tuple[Scale, ...] = ()
    has_begun: bool = False
    """Its first replicas have started. Later ones are placed singly, in the same fleet."""
    deployment_num: int = 0
    """That of the run's spec."""
    deployments_made: int = 1
    proven_num: int | None = None
    """The deployment to go back to: the latest that has served in full."""
    earlier: tuple[Deployment, ...] = ()
    """The proven one, and any other that a replica still runs."""
    room_deadline: datetime | None = None
    """When the rollout fails, if its replica is still waiting."""
    undone_by: Attempt | None = None
    """The replica whose failure undid the latest update."""

    @property
    def is_rolling_out(self) -> bool:
        return self.proven_num not in (None, self.deployment_num)

    @property
    def wanted(self) -> dict[str, int]:
        return {scale.group: scale.replicas for scale in self.scales}

    def fitted_to(self, service: Service, now: datetime) -> Self:
        """With each group's scale as near to the present one as the file allows."""
        known, scales = {scale.group: scale for scale in self.scales}, []
        for name, group in groups_of(service).items():
            least, most = bounds_of(group)
            scale = known.get(name) or Scale(name, least, now)
            fitting = min(max(scale.replicas, least), most)
            scales.append(scale if fitting == scale.replicas else Scale(name, fitting, now))
        return replace(self, scales=tuple(scales))
