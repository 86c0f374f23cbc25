"""Posting to a webhook. aiohttp is loaded only when there is something to send."""

import asyncio
from importlib import import_module

from moorage.control.outbox import Failure


async def post(url: str, body: str) -> Failure | None:
    # On a thread, so that scheduling goes on while it loads.
    await asyncio.to_thread(import_module, "moorage.server.webhooks.request")
    from moorage.server.webhooks.request import request

    return await request(url, body)
