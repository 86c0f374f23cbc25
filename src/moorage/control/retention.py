"""Removing old output, uploads and events, in batches that hold nothing up for long."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from moorage.control.control import Control
from moorage.control.transaction import Transaction
from moorage.model.event import Event
from moorage.model.units import counted
from moorage.store import expiry
from moorage.store.errors import StoreError
from moorage.store.uploads import upload_id

T = TypeVar("T")

logger = logging.getLogger(__name__)

BATCH_SIZE = 200

_INTERVAL_SECONDS = 3600


async def keep_storage(control: Control) -> None:
    while True:
        try:
            await expire(control)
            await asyncio.to_thread(control.space.keep_reserve)
        except (OSError, StoreError) as error:
            logger.error("Could not remove what has expired: %s", error)
        await asyncio.sleep(_INTERVAL_SECONDS)


async def expire(control: Control) -> None:
    policy, now = control.policy, control.writer.clock.now()
    # Files come first: on a full disk, removing rows takes room.
    for noun, seconds, remove in (
        ("log", policy.log_retention, _expire_logs),
        ("upload", policy.upload_retention, _expire_uploads),
        ("event", policy.event_retention, _expire_events),
    ):
        if seconds and (count := await remove(control, now - timedelta(seconds=seconds))):
            logger.info("Removed %s that had expired.", counted(count, noun))


async def _expire_logs(control: Control, cutoff: datetime) -> int:
    logs, read, count = control.store.logs, control.store.database.read, 0
    for batch in _batches(await asyncio.to_thread(logs.unchanged_since, cutoff)):
        # In this order, one that ends meanwhile is still seen by one of the two.
        past = [each for each in batch if each not in control.state.attempts]
        await control.store.database.confirm_lead()
        for attempt_id in set(past) - await read(expiry.attempts_ended_since, past, cutoff):
            await asyncio.to_thread(logs.remove, attempt_id)
            count += 1
    return count


async def _expire_uploads(control: Control, cutoff: datetime) -> int:
    uploads, count = control.store.uploads, 0
    for batch in _batches(await asyncio.to_thread(uploads.unsent_since, cutoff)):
        await control.store.database.confirm_lead()
        # A run that was admitted with one of these may not be committed yet. Once the writer is
        # idle it is, and none can be admitted while we don't await.
        await control.writer.until_idle()
        needed = set(_uploads_in_use(control))
        count += sum(uploads.expire(path, cutoff) for path in batch if path not in needed)
        await asyncio.sleep(0)
    return count


def _uploads_in_use(control: Control) -> Iterator[Path]:
    path = control.store.uploads.path
    for run in control.state.runs.values():
        for spec in run.specs.values():
            yield from (path(run.user_id, archive.id) for archive in spec.file_archives)
            if spec.repo_code_hash:
                yield path(run.user_id, upload_id(spec.repo_code_hash))


async def _expire_events(control: Control, cutoff: datetime) -> int:
    count = 0
    while batch := await control.store.database.read(expiry.events_before, cutoff, BATCH_SIZE):
        await control.writer.write(_remove_events, batch)
        count += len(batch)
    return count


def _remove_events(tx: Transaction, events: Iterable[Event]) -> None:
    for event in events:
        tx.remove(event)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE))
