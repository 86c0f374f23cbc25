"""What is particular to an instance that a cloud charges for, and to a fleet of such."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from moorage.model.refusal import Refusal

_IDLE_SECONDS_FOR_RUN = 5 * 60
_IDLE_SECONDS_FOR_FLEET = 3 * 86400


class EndReason(StrEnum):
    """Under the names that the API uses."""

    DELETED = "terminated_by_user"
    IDLE = "idle_timeout"
    BOOT_TIMEOUT = "provisioning_timeout"
    ERROR = "error"
    UNREACHABLE = "unreachable"
    NO_OFFERS = "no_offers"
    CEILING = "max_instances_limit"
    MISMATCH = "fleet_spec_mismatch"


@dataclass(frozen=True, slots=True)
class Rental:
    idle_seconds: int | None = None
    """None keeps it for ever."""
    is_for_run: bool = False
    run_idle_duration: int | str | None = None
    """What the run that it was launched for stated."""
    tags: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    """Of the machines that stand together."""
    machine_id: str | None = None
    """Set once the cloud is known to have accepted the launch."""
    launched_at: datetime | None = None
    last_used_at: datetime | None = None
    """When it first answered, or its last job ended. None while it boots."""
    end_reason: EndReason | None = None
    fault: str | None = None
    """Why the cloud has yet to do what we ask."""

    def under(self, fleet_idle_duration: int | str | None) -> Self:
        stated = (fleet_idle_duration, self.run_idle_duration)
        return replace(self, idle_seconds=_idle_seconds_of(*stated, is_for_run=self.is_for_run))

    @property
    def expires_at(self) -> datetime | None:
        """If it stays idle."""
        if self.idle_seconds is None or self.last_used_at is None:
            return None
        return self.last_used_at + timedelta(seconds=self.idle_seconds)


@dataclass(frozen=True, slots=True)
class Supply:
    """How a fleet is getting on with the instances that it launches for itself."""

    is_filling: bool = True
    """It is new, and has yet to reach `nodes.target`."""
    refusals: tuple[Refusal, ...] = ()
    failures: int = 0
    """Rounds in a row in which every offer was refused."""
    retry_at: datetime | None = None
    trouble: str | None = None


def _idle_seconds_of(*stated: int | str | None, is_for_run: bool) -> int | None:
    """The shortest `idle_duration` that is set, where `off` is the longest."""
    if all(each is None for each in stated):
        return _IDLE_SECONDS_FOR_RUN if is_for_run else _IDLE_SECONDS_FOR_FLEET
    return min((each for each in stated if isinstance(each, int) and each >= 0), default=None)
