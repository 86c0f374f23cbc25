"""How much of a fleet a user has had lately."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self


@dataclass(frozen=True, slots=True)
class Usage:
    """It is brought up to date whenever the user is about to hold more GPUs there, or fewer."""

    fleet_id: str
    user_id: str
    at: datetime
    gpu_millis: int = 0
    """GPU time in milliseconds, of which each counts less the older it is."""

    def as_of(self, now: datetime, *, gpus_held: int, half_life_seconds: int) -> Self:
        decay = 0.5 ** (max((now - self.at).total_seconds(), 0) / half_life_seconds)
        # What holding those GPUs for ever would come to.
        limit = gpus_held * half_life_seconds * 1000 / math.log(2)
        return replace(self, at=now, gpu_millis=round(limit + (self.gpu_millis - limit) * decay))
