"""What any cloud's new machine runs once, as root, to become one of our hosts."""

import importlib.resources
import shlex

from moorage.agent.protocol import ACTIVITY_FILE
from moorage.backends.provider import MachineOrder


def first_boot_script(order: MachineOrder, user: str) -> str:
    """User data for cloud-init. Until it has run, sshd shows another key than the order's."""
    limit_seconds = order.abandoned_after_seconds
    variables = {
        "user": user,
        "login_key": order.login_key.strip(),
        "host_public_key": order.host_key.public.strip(),
        "host_private_key": order.host_key.private.strip(),
        "abandoned_after_seconds": "" if limit_seconds is None else f"{limit_seconds:d}",
        "activity": ACTIVITY_FILE,
        "watchdog": _read("watchdog.sh"),
    }
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return f"#!/bin/sh\n{assignments}\n{_read('first_boot.sh')}"


def _read(name: str) -> str:
    return (importlib.resources.files(__package__) / name).read_text()
