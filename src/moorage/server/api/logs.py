"""Routes for jobs' output."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from datetime import datetime
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from moorage.control.access import while_member
from moorage.control.control import Control
from moorage.control.driver import output_topic
from moorage.control.errors import NotFound, Refused
from moorage.control.runs import Caller
from moorage.model.attempt import Attempt
from moorage.model.units import duration
from moorage.server.api.context import (
    CLOSING,
    Activity,
    Body,
    TheActivity,
    TheControl,
    TheReader,
    Time,
    reply,
)
from moorage.server.proxy.inbound import SCOPE_KEY
from moorage.store import queries
from moorage.store.log_pages import read_page
from moorage.store.queries import Page
from moorage.wire.logs import OFFSET_HEADER, LogEntry, LogPage

router = APIRouter()

_CHUNK_BYTES = 1024**2
_MOST_EVENTS = 1000

Offset = Annotated[int, Field(ge=0, le=2**53)]


class OutputOf(Body):
    job_submission_id: UUID
    start_time: Time | None = None

    async def attempt(self, control: Control, caller: Caller) -> Attempt:
        attempt_id, read = str(self.job_submission_id), control.store.database.read
        if attempt := await read(queries.find_attempt, caller.project.id, attempt_id):
            return attempt
        raise NotFound(f"There is no job submission {attempt_id}.")


class PollLogs(OutputOf):
    run_name: str
    end_time: Time | None = None
    descending: bool = False
    next_token: Offset | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    diagnose: bool = False


class StreamLogs(OutputOf):
    offset: Offset = 0
    tail_bytes: Offset | None = None
    follow: bool = False


@router.post("/api/project/{project}/logs/poll", response_model=LogPage)
async def poll_logs(body: PollLogs, control: TheControl, caller: TheReader) -> Response:
    """A page of lines. With `diagnose`, what the server did with the job instead."""
    attempt = await body.attempt(control, caller)
    if body.diagnose:
        page = Page(_MOST_EVENTS, ascending=not body.descending)
        filters = [("target_id", [attempt.id])]
        events = await control.store.database.read(queries.list_events, page, filters)
        entries = [_entry(event.recorded_at, f"{event.message}\n".encode()) for event in events]
        return reply(LogPage(logs=entries, next_token=None, external_url=None))

    _check_is_kept(attempt, control)
    lines, next_offset = await asyncio.to_thread(
        read_page,
        control.store.logs,
        attempt.id,
        start_time=body.start_time,
        end_time=body.end_time,
        offset=body.next_token,
        limit=body.limit,
        descending=body.descending,
    )
    next_token = None if next_offset is None else str(next_offset)
    entries = [_entry(at, line) for at, line in lines]
    return reply(LogPage(logs=entries, next_token=next_token, external_url=None))


@router.post("/api/project/{project}/logs/stream", response_class=StreamingResponse)
async def stream_logs(
    body: StreamLogs,
    request: Request,
    control: TheControl,
    caller: TheReader,
    activity: TheActivity,
) -> Response:
    """The raw bytes from `offset` on. With `follow`, until the job ends or the server stops."""
    attempt = await body.attempt(control, caller)
    _check_is_kept(attempt, control)
    attempt_id, offset = attempt.id, body.offset
    if body.start_time:
        timeline = await asyncio.to_thread(control.store.logs.timeline, attempt_id)
        offset = max(offset, timeline.offset_at(body.start_time))
    if body.tail_bytes is not None:
        offset = max(offset, control.store.logs.size(attempt_id) - body.tail_bytes)
    output = (
        follow_output(control, activity, attempt_id, offset)
        if body.follow
        else _stored(control, attempt_id, offset)
    )

    async def for_member() -> AsyncIterator[bytes]:
        state, bell, cut = control.state, control.writer.bell, request.scope[SCOPE_KEY].abort
        with while_member(state, bell, caller.user, caller.project.id, cut):
            async with aclosing(output):
                async for data in output:
                    yield data

    headers = {OFFSET_HEADER: str(offset)}
    return StreamingResponse(for_member(), media_type="application/octet-stream", headers=headers)


def _check_is_kept(attempt: Attempt, control: Control) -> None:
    """Every job that has started has a log, if only an empty one."""
    if attempt.started_at and attempt.is_finished and not control.store.logs.has(attempt.id):
        seconds = control.policy.log_retention
        rule = f" The server keeps it for {duration(seconds)} after a job ends." if seconds else ""
        raise Refused(f"The job's output has expired.{rule}")


async def _stored(control: Control, attempt_id: str, offset: int) -> AsyncGenerator[bytes]:
    logs = control.store.logs
    end = logs.size(attempt_id)
    while offset < end and (
        data := await asyncio.to_thread(logs.read, attempt_id, offset, _CHUNK_BYTES)
    ):
        offset += len(data)
        yield data


async def follow_output(
    control: Control, activity: Activity, attempt_id: str, offset: int
) -> AsyncGenerator[bytes]:
    with control.writer.bell.listen(attempt_id, output_topic(attempt_id), CLOSING) as changes:
        while not activity.is_closing:
            # An ending is committed after the last byte is stored, so it is looked at first.
            attempt = control.state.attempts.get(attempt_id)
            async for data in _stored(control, attempt_id, offset):
                offset += len(data)
                yield data
            if attempt is None or attempt.is_finished:
                return
            await changes.wait()


def _entry(at: datetime, line: bytes) -> LogEntry:
    return {
        "timestamp": at.isoformat(),
        "log_source": "stdout",
        "message": b64encode(line).decode(),
    }
