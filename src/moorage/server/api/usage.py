"""The route for GPU hours and cost over time."""

from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, Field

from moorage.server.api.context import Body, TheControl, TheReader, Time, reply
from moorage.store.ledger import read_consumption
from moorage.wire.usage import Usage, UserUsage

router = APIRouter()

_MOST_PERIODS = 400


def _ascending(times: list[datetime]) -> list[datetime]:
    if len(times) < 2 or any(earlier >= later for earlier, later in pairwise(times)):
        raise ValueError("expected two or more times, each later than the one before")
    return times


class GetUsage(Body):
    times: Annotated[list[Time], Field(max_length=_MOST_PERIODS + 1), AfterValidator(_ascending)]
    """Each begins a period, and ends the one before. So days can be those of any time zone."""


@router.post("/api/project/{project}/usage/get", response_model=Usage)
async def get_usage(body: GetUsage, control: TheControl, caller: TheReader) -> Response:
    now, read = control.writer.clock.now(), control.store.database.read
    used = await read(read_consumption, caller.project.id, body.times, now)
    nothing = [0.0] * len(used.idle_microdollars)
    users = [
        UserUsage(
            user=user,
            gpu_hours=[round(amount, 6) for amount in used.gpu_hours.get(user, nothing)],
            cost=_dollars(used.microdollars.get(user, nothing)),
        )
        for user in sorted({*used.gpu_hours, *used.microdollars})
    ]
    return reply(Usage(users=users, idle_cost=_dollars(used.idle_microdollars)))


def _dollars(microdollars: Iterable[float]) -> list[float]:
    return [round(amount) / 1e6 for amount in microdollars]
