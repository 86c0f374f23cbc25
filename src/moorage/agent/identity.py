"""Tells this machine from every other, its own clones included."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

_ETHERNET = "1"
_PERMANENT = "0"
_RANDOM = "1"


def fingerprint(root: Path = Path("/")) -> str:
    """Clones share a machine id and often a name, but no network card. Any user can read both."""
    cards = sorted(filter(None, map(_rank_card, root.glob("sys/class/net/*"))))
    distinction = cards[0][-1] if cards else os.uname().nodename
    machine_id = _read(root / "etc/machine-id")
    return hashlib.sha256(f"{machine_id} {distinction}".encode()).hexdigest()[:16]


def _rank_card(interface: Path) -> tuple[int, str, str] | None:
    """The least likely to come and go sorts first. The last item is its address."""
    origin = _read(interface / "addr_assign_type")
    address = _read(interface / "bonding_slave/perm_hwaddr") or _read(interface / "address")
    if _read(interface / "type") != _ETHERNET or origin == _RANDOM:
        return None
    if (interface / "wireless").exists() and origin != _PERMANENT:
        return None
    if (interface / "device").exists():
        slot = os.path.realpath(interface / "device")
        is_removable = "/usb" in slot or (interface / "device/physfn").exists()
        return (1 if is_removable else 0), slot, address
    # A host that is itself a container has only virtual cards, among them those of its engine.
    is_bridged = (interface / "bridge").exists() or (interface / "brport").exists()
    if is_bridged or interface.name.startswith("veth"):
        return None
    return (2 if interface.name.startswith(("eth", "en")) else 3), interface.name, address


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""
