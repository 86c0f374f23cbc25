"""A list and then a watch of one kind of object, which survives breaks and misses no deletion."""

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import Api, ApiError, Json

# Parsing a page holds the event loop, so pages are small.
_PAGE_SIZE = 250
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 0.5
_RENEWAL_SECONDS = (300, 600)


@dataclass(frozen=True, slots=True)
class ListBegins:
    """Every object that exists follows as `Put`. A list may begin again before it has ended."""


@dataclass(frozen=True, slots=True)
class ListEnds:
    """What was not put since `ListBegins` no longer exists."""


@dataclass(frozen=True, slots=True)
class Put:
    item: Json


@dataclass(frozen=True, slots=True)
class Deleted:
    """It is gone, or no longer matches the selectors."""

    item: Json


Event = ListBegins | ListEnds | Put | Deleted


async def watch(
    api: Api,
    path: str,
    params: Mapping[str, str | int] | None = None,
    *,
    patience_seconds: float = 15,
) -> AsyncGenerator[Event]:
    """Never ends, but raises `Unreachable` after `patience_seconds` of nothing but failures.

    A failure of the very first request is raised at once: it is most likely a wrong setting.
    Later even a missing right gets patience, since an API server that is starting denies all.
    """
    params = params or {}
    version: str | None = None
    has_answered = is_listed = False
    failing_since: float | None = None
    pause_seconds = _FIRST_PAUSE_SECONDS
    while True:
        try:
            if version is None:
                is_listed = False
                async with aclosing(pages(api, path, params)) as listing:
                    async for page in listing:
                        if version is None:
                            has_answered = True
                            yield ListBegins()
                        version = page["metadata"]["resourceVersion"]
                        for item in page["items"] or ():
                            yield Put(item)
                yield ListEnds()
                is_listed = True
            query = {
                **params,
                "watch": "true",
                "resourceVersion": version or "",
                "allowWatchBookmarks": "true",
                "timeoutSeconds": random.randint(*_RENEWAL_SECONDS),
            }
            async with api.open_stream(path, query) as chunks:
                opened_at = time.monotonic()
                try:
                    async for kind, item in _changes(chunks):
                        version = item["metadata"]["resourceVersion"]
                        failing_since, pause_seconds = None, _FIRST_PAUSE_SECONDS
                        if kind != "BOOKMARK":
                            yield Deleted(item) if kind == "DELETED" else Put(item)
                    failing_since = None
                finally:
                    if time.monotonic() - opened_at > 1:
                        failing_since, pause_seconds = None, _FIRST_PAUSE_SECONDS
        except (ApiError, Unreachable) as error:
            failing_since = failing_since or time.monotonic()
            if not has_answered or time.monotonic() - failing_since >= patience_seconds:
                if isinstance(error, Unreachable):
                    raise
                kind = path.rpartition("/")[2]
                raise Unreachable(f"The cluster refuses to list {kind}: {error}") from error
            # 410 says that the version is too old, and 504 that it is too new, as after a restore.
            refusal = error if isinstance(error, ApiError) else error.__cause__
            if not is_listed or (isinstance(refusal, ApiError) and refusal.status in (410, 504)):
                version = None
        await asyncio.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 2, _LONGEST_PAUSE_SECONDS)


async def pages(api: Api, path: str, params: Mapping[str, str | int]) -> AsyncGenerator[Json]:
    """One consistent list. A page may be empty and yet not be the last."""
    query = {"limit": _PAGE_SIZE, **params}
    while True:
        page = await api.call("GET", path, params=query)
        if "items" not in page or "metadata" not in page:
            raise ApiError(200, "", "its answer is not a list")
        yield page
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token


async def _changes(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, Json]]:
    """An unfinished last line is dropped: the next watch sends that change again."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            try:
                change = json.loads(line)
                kind, item = change["type"], change["object"]
            except (KeyError, TypeError, ValueError):
                raise ApiError(200, "", "its answer is not a watch") from None
            if kind == "ERROR":
                raise ApiError(
                    item.get("code", 500), item.get("reason", ""), item.get("message", "")
                )
            yield kind, item
        # Reading what is already buffered never suspends, and others need the loop too.
        await asyncio.sleep(0)
