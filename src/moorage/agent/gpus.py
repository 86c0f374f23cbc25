"""Asks the vendors' tools which cards this machine has."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any, Callable

from .protocol import Card, CardUsage

_NVIDIA_QUERY = (
    "nvidia-smi",
    "--query-gpu=uuid,name,memory.total,driver_version",
    "--format=csv,noheader,nounits",
)
_AMD_QUERY = ("amd-smi", "static", "--json", "--asic", "--vram", "--bus", "--driver")
_NVIDIA_USAGE_QUERY = (
    "nvidia-smi",
    "--query-gpu=uuid,utilization.gpu,memory.used",
    "--format=csv,noheader,nounits",
)
_AMD_USAGE_QUERY = ("amd-smi", "metric", "--json", "--usage", "--mem-usage")
_TIMEOUT_SECONDS = 20
_USAGE_TIMEOUT_SECONDS = 5
_MIB = 1024**2
_AMOUNT = re.compile(r"[0-9]{1,12}")
_UNKNOWN_FORM = (ValueError, LookupError, TypeError, AttributeError)


class _Fault(Exception):
    pass


def list_cards(
    root: Path, timeout_seconds: float = _TIMEOUT_SECONDS
) -> tuple[list[Card], str | None]:
    """The cards found, and why there may be others. A missing tool means that there are none."""
    parsers: dict[tuple[str, ...], Callable[[str], list[Card]]] = {
        _NVIDIA_QUERY: _parse_nvidia,
        _AMD_QUERY: lambda answer: _parse_amd(answer, root),
    }
    cards = []
    faults = []
    for query, parse in parsers.items():
        try:
            answer = _ask(query, timeout_seconds)
            cards += [] if answer is None else parse(answer)
        except _Fault as fault:
            faults.append(f"{query[0]} {fault}.")
        except _UNKNOWN_FORM:
            faults.append(f"{query[0]} answered in a form that Moorage does not know.")
    return cards, " ".join(faults) or None


def measure_cards(root: Path) -> dict[str, CardUsage]:
    """By id. The cards of a vendor whose tool fails are left out."""
    usage = {}
    with contextlib.suppress(_Fault, *_UNKNOWN_FORM):
        for line in (_ask(_NVIDIA_USAGE_QUERY, _USAGE_TIMEOUT_SECONDS) or "").strip().splitlines():
            uuid, busy, memory = (field.strip() for field in line.split(","))
            usage[uuid] = _card_usage(busy, memory)
    with contextlib.suppress(_Fault, *_UNKNOWN_FORM):
        listing = _list_amd(_ask(_AMD_QUERY, _USAGE_TIMEOUT_SECONDS), root)
        ids = {entry["gpu"]: card_id for card_id, entry in listing.items()}
        answer = _ask(_AMD_USAGE_QUERY, _USAGE_TIMEOUT_SECONDS) if ids else None
        for entry in _amd_entries(answer):
            if entry["gpu"] in ids:
                busy = _amd_amount(entry, "usage", "gfx_activity")
                memory = _amd_amount(entry, "mem_usage", "used_vram")
                usage[ids[entry["gpu"]]] = _card_usage(busy, memory)
    return usage


def locate_amd_cards(root: Path) -> dict[str, str]:
    """The bus address of each id. The slow tool is asked only if the kernel knows no ids."""
    known = {_amd_id(n): address for address, n in _amd_ids_by_bus_address(root).items() if n}
    if not known:
        with contextlib.suppress(_Fault, *_UNKNOWN_FORM):
            listing = _list_amd(_ask(_AMD_QUERY, _TIMEOUT_SECONDS), root)
            return {card_id: entry["bus"]["bdf"].lower() for card_id, entry in listing.items()}
    return known


def _card_usage(busy_percent: str, memory_mib: str) -> CardUsage:
    return {
        "busy_percent": int(busy_percent) if _AMOUNT.fullmatch(busy_percent) else None,
        "memory_bytes": int(memory_mib) * _MIB if _AMOUNT.fullmatch(memory_mib) else None,
    }


def _amount(written: object) -> int:
    if not _AMOUNT.fullmatch(whole := str(written).partition(".")[0]):
        raise ValueError(f"{written} is no amount")
    return int(whole)


def _ask(query: tuple[str, ...], timeout_seconds: float) -> str | None:
    try:
        tool = subprocess.Popen(
            query, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _Fault(f"could not be run: {error.strerror}") from None
    try:
        stdout, stderr = tool.communicate(timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        os.killpg(tool.pid, signal.SIGKILL)
        # Stuck in a driver, it may never die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            tool.communicate(timeout=1)
        raise _Fault(f"did not answer within {timeout_seconds:g}s") from None
    if tool.returncode:
        reason = " ".join((stdout + stderr).decode(errors="replace").split())[:300].rstrip(".")
        raise _Fault(f"failed with status {tool.returncode}: {reason or 'it gave no reason'}")
    return stdout.decode(errors="replace")


def _parse_nvidia(answer: str) -> list[Card]:
    cards = []
    for line in filter(str.strip, answer.splitlines()):
        uuid, product, memory, driver = (field.strip() for field in line.split(","))
        if not uuid.startswith("GPU-"):
            raise _Fault(f"could not identify a card: {line.strip()}")
        card = Card(
            id=uuid,
            vendor="nvidia",
            product=product,
            memory_mib=None if "N/A" in memory else _amount(memory),
            driver=None if "N/A" in driver else driver,
        )
        cards.append(card)
    return cards


def _parse_amd(answer: str, root: Path) -> list[Card]:
    cards = []
    for card_id, entry in _list_amd(answer, root).items():
        driver = entry.get("driver")
        version = driver.get("version") if isinstance(driver, dict) else None
        card = Card(
            id=card_id,
            vendor="amd",
            product=str(entry["asic"]["market_name"]),
            memory_mib=_amount(entry["vram"]["size"]["value"]),
            driver=None if version in (None, "N/A") else str(version),
        )
        cards.append(card)
    return cards


def _list_amd(answer: str | None, root: Path) -> dict[str, Any]:
    kernel_ids = _amd_ids_by_bus_address(root)
    entries = {}
    for entry in _amd_entries(answer):
        unique_id = kernel_ids.get(entry["bus"]["bdf"].lower()) or _amd_serial(entry)
        # A card without one, such as a laptop's built-in graphics, can't be given to one job.
        if unique_id:
            entries[_amd_id(unique_id)] = entry
    return entries


def _amd_entries(answer: str | None) -> Any:
    listing = [] if answer is None else json.loads(answer)
    return listing["gpu_data"] if isinstance(listing, dict) else listing


def _amd_id(unique_id: int) -> str:
    return f"GPU-{unique_id:016x}"


def _amd_amount(entry: Any, section: str, name: str) -> str:
    """Any level may read "N/A"."""
    with contextlib.suppress(LookupError, TypeError):
        return str(entry[section][name]["value"])
    return "N/A"


def _amd_ids_by_bus_address(root: Path) -> dict[str, int]:
    """The ids that ROCm knows cards by. On virtual machines they differ from the serial numbers."""
    ids = {}
    for node in root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        with contextlib.suppress(OSError, KeyError):
            properties = {
                name: int(value) for name, value in map(str.split, node.read_text().splitlines())
            }
            domain, location = properties["domain"], properties["location_id"]
            address = f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
            ids[address] = properties["unique_id"]
    return ids


def _amd_serial(entry: dict[str, Any]) -> int:
    serial = entry["asic"].get("asic_serial", "N/A")
    return 0 if serial == "N/A" else int(serial, 16)
