"""Waiting to become the active server."""

import asyncio
import logging
import socket
from collections.abc import Callable

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from moorage.server.api.refusals import refusal
from moorage.server.http import HttpServer
from moorage.server.tls import Tls
from moorage.store.errors import AnotherLeads, DatabaseFailed
from moorage.store.store import Store

logger = logging.getLogger(__name__)

_OUTAGE_PAUSE_SECONDS = 1


async def take_over(
    open_store: Callable[[], Store],
    listener: socket.socket,
    closing: asyncio.Event,
    tls: Tls | None,
) -> Store | None:
    """Turn requests away until the store opens. None if `closing` is set first."""
    over = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(HttpServer(_turn_away, over, tls).serve([listener.dup()]))
        try:
            return await _wait_for_lead(open_store, closing)
        finally:
            over.set()


async def _wait_for_lead(open_store: Callable[[], Store], closing: asyncio.Event) -> Store | None:
    last_fault = None
    while not closing.is_set():
        try:
            # Each try waits a while for the lock.
            return await asyncio.to_thread(open_store)
        except AnotherLeads:
            last_fault = None
        except DatabaseFailed as fault:
            if str(fault) != last_fault:
                logger.error("This standby can't take over now: %s", fault)
            last_fault = str(fault)
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
    return None


async def _turn_away(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"] == "/healthcheck":
        await JSONResponse({"status": "standby"}, 503)(scope, receive, send)
    else:
        await refusal(503, "This server is a standby. Ask the active one.")(scope, receive, send)
