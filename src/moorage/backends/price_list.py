"""A cloud's prices, from the catalog that gpuhunt publishes, kept on disk."""

import asyncio
import csv
import io
import math
import os
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

import aiohttp

from moorage.backends.provider import CloudRefusal
from moorage.model.cloud import CloudOffer, MachineSize
from moorage.model.hardware import GIB, MIB, GpuModel
from moorage.spec.gpus import identify

Screen = Callable[[str, MachineSize], MachineSize | None]
"""Given an instance type and its listed size: its true size, or None if we don't launch it."""

_FRESH_SECONDS = 3600
_UNREADABLE = (OSError, ValueError, KeyError, csv.Error, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, slots=True)
class Prices:
    offers: tuple[CloudOffer, ...]
    """Cheapest first. The same object for as long as no price changes."""
    priced_at: datetime
    limitation: str | None


def missing_extra(cloud: str) -> CloudRefusal:
    return CloudRefusal(
        f'The server lacks the "{cloud}" extra. Install it with: pip install "moorage[{cloud}]"'
    )


class PriceList:
    """`source` is a local file or folder, the URL of a mirror, or None for gpuhunt's own.

    gpuhunt only parses: its download has no time-out, and fetches every cloud that it knows.
    """

    def __init__(
        self,
        cloud: str,
        source: Path | str | None,
        cache: Path,
        screen: Screen,
        patience_seconds: float = 15,
    ) -> None:
        self._cloud = cloud
        self._source = source
        self._cached = cache / f"{cloud}.csv"
        self._screen = screen
        self._patience_seconds = patience_seconds
        self._lock = asyncio.Lock()
        self._offers: tuple[CloudOffer, ...] = ()
        self._modified_at = 0.0

    async def read(self) -> Prices:
        async with self._lock:
            try:
                gpuhunt = await asyncio.to_thread(import_module, "gpuhunt._internal.catalog")
            except ImportError:
                raise missing_extra(self._cloud) from None
            if isinstance(self._source, Path):
                cause = await asyncio.to_thread(self._load, self._source)
                cause = cause and f"{self._source} could not be read ({cause})"
                remedy = f'Point "catalog" at {self._cloud}.csv in gpuhunt\'s format.'
            else:
                cause = await self._refresh(self._source or gpuhunt.CATALOG_URL)
                cause = cause and f"the download failed ({cause})"
                remedy = 'Check the server\'s network, or set "catalog" to a mirror or a file.'
        if not self._offers:
            raise CloudRefusal(f"There are no prices for {self._cloud}: {cause}. {remedy}")
        age = _age(time.time() - self._modified_at)
        limitation = cause and f"The prices are {age} old, because {cause}."
        return Prices(self._offers, datetime.fromtimestamp(self._modified_at, UTC), limitation)

    def _load(self, path: Path) -> str | None:
        """Return what went wrong, if anything did."""
        try:
            file = path / f"{self._cloud}.csv" if path.is_dir() else path
            modified_at = file.stat().st_mtime
            if modified_at != self._modified_at or not self._offers:
                with file.open(encoding="utf-8", newline="") as text:
                    self._take(self._parse(text), modified_at)
        except _UNREADABLE as error:
            return _cause(error)
        return None

    async def _refresh(self, url: str) -> str | None:
        await asyncio.to_thread(self._load, self._cached)
        if abs(time.time() - self._modified_at) < _FRESH_SECONDS:
            return None
        folder = f"{url.rstrip('/')}/{self._cloud}"
        try:
            async with (
                asyncio.timeout(self._patience_seconds),
                aiohttp.ClientSession(raise_for_status=True, trust_env=True) as http,
            ):
                version = await (await http.get(f"{folder}/version")).text()
                reply = await http.get(f"{folder}/{quote(version.strip())}/catalog.zip")
                archive = await reply.read()
            await asyncio.to_thread(self._store, archive)
        except (aiohttp.ClientError, *_UNREADABLE) as error:
            return _cause(error)
        return None

    def _store(self, archive: bytes) -> None:
        data = zipfile.ZipFile(io.BytesIO(archive)).read(self._cached.name)
        offers = self._parse(io.StringIO(data.decode(), newline=""))
        self._cached.parent.mkdir(parents=True, exist_ok=True)
        partial = self._cached.with_suffix(".partial")
        partial.write_bytes(data)
        partial.replace(self._cached)
        self._take(offers, self._cached.stat().st_mtime)

    def _take(self, offers: tuple[CloudOffer, ...], modified_at: float) -> None:
        self._modified_at = modified_at
        if offers != self._offers:
            self._offers = offers

    def _parse(self, lines: Iterable[str]) -> tuple[CloudOffer, ...]:
        from gpuhunt._internal.storage import item_from_row

        sizes: dict[str, MachineSize | None] = {}
        offers = []
        for row in csv.DictReader(lines):
            try:
                item = item_from_row(row, provider=self._cloud)
            except ValueError:
                continue
            # A flag hides a row from the programs that don't know it.
            if item.flags or not 0 < item.price < math.inf:
                continue
            name = sys.intern(item.instance_name)
            if name not in sizes:
                gpus: tuple[GpuModel, ...] = ()
                if item.gpu_vendor and item.gpu_name:
                    model, mib = identify(item.gpu_name, round((item.gpu_memory or 0) * 1024))
                    gpus = (GpuModel(item.gpu_vendor.value, model, mib * MIB),) * item.gpu_count
                size = MachineSize(item.cpu_arch.value, item.cpu, int(item.memory * GIB), gpus)
                sizes[name] = self._screen(name, size)
            if sold := sizes[name]:
                price = round(item.price * 1_000_000)
                offers.append(CloudOffer(sys.intern(item.location), name, sold, item.spot, price))
        if not offers:
            raise ValueError("it lists no supported machine")
        offers.sort(key=lambda o: (o.price_microdollars, o.region, o.instance_type, o.is_spot))
        return tuple(offers)


def _cause(error: Exception) -> str:
    """Never with the URL, which may hold a mirror's password."""
    match error:
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientResponseError():
            return f"HTTP {error.status}"
        case OSError(errno=int(number)) if number > 0 and not isinstance(
            error, aiohttp.ClientSSLError
        ):
            return os.strerror(number)
        case aiohttp.ClientError():
            return type(error).__name__
    return str(error)


def _age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0) // 60:.0f} minutes"
