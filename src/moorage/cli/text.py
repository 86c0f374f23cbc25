"""Tables, and the values in their cells."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta

import click

from moorage.wire.offers import Offer, Resources
from moorage.wire.runs import Decision, Why

_COLOURS = {
    "green": ("running", "idle", "active"),
    "yellow": (
        "submitted",
        "pending",
        "retrying",
        "provisioning",
        "pulling",
        "terminating",
        "busy",
        "not ready",
    ),
    "red": ("failed", "error", "no capacity", "no fleets", "out of memory", "unreachable", "unfit"),
}
_COLOUR_OF = {status: colour for colour, statuses in _COLOURS.items() for status in statuses}
_AGES = (("day", 86400), ("hour", 3600), ("min", 60), ("sec", 1))


class Status(str):
    """A cell that is coloured by what it says."""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every row and every character: a narrow terminal wraps, and nothing is cut."""
    lines = [headings, *rows]
    widths = [max(len(printable(cell)) for cell in column) for column in zip(*lines, strict=True)]
    padded = (
        "  ".join(
            _styled(cell) + " " * (width - len(printable(cell)))
            for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )
    return "\n".join([click.style(next(padded), bold=True), *padded])


def properties(rows: Iterable[tuple[str, str]]) -> str:
    rows = list(rows)
    width = max(len(name) for name, _ in rows)
    return "\n".join(
        f"{click.style(name.ljust(width), bold=True)}  {printable(value)}" for name, value in rows
    )


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def as_json(value: object) -> str:
    return json.dumps(value, indent=2)


def reasons(answer: Why | Decision, last_output: Sequence[str] = ()) -> str:
    lines = [answer["summary"], *(f"  {detail}" for detail in answer["details"])]
    if last_output:
        lines += ["Its output ended with:", *(f"  {click.unstyle(line)}" for line in last_output)]
    if answer["next_step"]:
        lines.append(answer["next_step"])
    return "\n".join(map(printable, lines))


def backend(name: str, region: str) -> str:
    if name == "remote":
        return "local" if region == "local" else "ssh"
    return f"{name} ({region})" if region else name


def instance_type(offer: Offer) -> str:
    """SSH hosts have no type to tell them apart, so they go by name."""
    if offer["backend"] == "remote":
        return offer["instance_name"]
    return offer["instance"]["name"] + " (spot)" * offer["instance"]["resources"]["spot"]


def gpus(resources: Resources) -> str:
    cards = Counter((gpu["name"], gpu["memory_mib"]) for gpu in resources["gpus"])
    return ",".join(f"{gpu_model(*model)}:{count}" for model, count in cards.items()) or "-"


def gpu_model(name: str, memory_mib: int) -> str:
    return f"{name}:{size(memory_mib)}" if memory_mib else name


def machine(resources: Resources) -> str:
    words = f"cpu={resources['cpu_arch']}:{resources['cpus']} mem={size(resources['memory_mib'])}"
    if disk_mib := resources["disk"]["size_mib"]:
        words += f" disk={size(disk_mib)}"
    return f"{words} gpu={gpus(resources)}" if resources["gpus"] else words


def size(mib: int) -> str:
    """Rounded down, so that asking for what is shown always fits."""
    return f"{mib // 1024}GB" if mib >= 10 * 1024 else f"{mib * 10 // 1024 / 10:g}GB"


def price(dollars: float) -> str:
    return f"${dollars:.4f}".rstrip("0").rstrip(".")


def ago(time: str) -> str:
    length = _length(datetime.now(UTC) - datetime.fromisoformat(time), math.floor)
    return f"{length} ago" if length else "now"


def within(time: str) -> str:
    length = _length(datetime.fromisoformat(time) - datetime.now(UTC), math.ceil)
    return f"within {length}" if length else "now"


def _length(span: timedelta, rounded: Callable[[float], int]) -> str | None:
    for unit, length in _AGES:
        if span.total_seconds() >= length:
            count = rounded(span.total_seconds() / length)
            return f"{count} {unit}{'s' * (count > 1)}"
    return None


def local_time(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _styled(cell: str) -> str:
    colour = _COLOUR_OF.get(cell.partition(" (")[0]) if isinstance(cell, Status) else None
    return click.style(cell, fg=colour) if colour else printable(cell)
