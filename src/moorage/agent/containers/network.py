"""How the host reaches a container that has a network of its own."""

from __future__ import annotations

import sys

from ..protocol import Whereabouts
from .engine import Engine

LOOPBACK = "127.0.0.1"


def hides_containers(engine: Engine) -> bool:
    """Whether the host has no route to them, so that a port has to be published.

    Elsewhere publishing would only add a relay, and a hole in the engine's firewall.
    """
    info = engine.call("GET", "/info")
    is_rootless = info.get("Rootless") or "name=rootless" in (info.get("SecurityOptions") or ())
    is_in_a_vm = sys.platform != "linux" or "Desktop" in info.get("OperatingSystem", "")
    return bool(is_rootless or is_in_a_vm)


def locate(engine: Engine, container_id: str, published_port: int | None) -> Whereabouts | None:
    """None if it has no address, as when it has already exited."""
    settings = engine.call("GET", f"/containers/{container_id}/json")["NetworkSettings"]
    if published_port:
        for binding in (settings.get("Ports") or {}).get(f"{published_port}/tcp") or ():
            return {"address": LOOPBACK, "published": [(published_port, int(binding["HostPort"]))]}
        return None
    for network in (settings.get("Networks") or {}).values():
        if network.get("IPAddress"):
            return {"address": network["IPAddress"], "published": []}
    return None
