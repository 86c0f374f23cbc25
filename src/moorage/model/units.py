"""Amounts in words, as messages show them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from moorage.model.hardware import GIB, GpuModel


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count} {noun if count == 1 else plural}"


def gigabytes(size_bytes: float) -> str:
    """Round down, so that a machine never seems to have what it lacks."""
    return f"{int(size_bytes / GIB * 10) / 10:g}GB"


def megabytes(size_bytes: int) -> str:
    """Or gigabytes, from one on."""
    return (
        gigabytes(size_bytes) if size_bytes >= GIB else f"{int(size_bytes / 2**20 * 10) / 10:g}MB"
    )


def cards(gpus: Iterable[GpuModel]) -> str:
    """Such as `A100:80GB:2`."""
    groups = Counter(gpus).items()
    return ", ".join(
        f"{gpu.name}:{gigabytes(gpu.memory_bytes)}:{count}"
        if gpu.memory_bytes
        else f"{gpu.name}:{count}"
        for gpu, count in groups
    )


def span(duration: timedelta) -> str:
    """Its two largest units, such as `2h 5m`."""
    rest = max(0, round(duration.total_seconds()))
    parts: list[str] = []
    for unit, seconds in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, rest = divmod(rest, seconds)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"


def duration(seconds: int | None) -> str:
    return "off" if seconds is None else span(timedelta(seconds=seconds))


def moment(at: datetime) -> str:
    return at.strftime("%Y-%m-%d %H:%M:%S UTC")


def sentence_case(text: str) -> str:
    """Unlike `capitalize`, it leaves the names inside as they are."""
    return text[:1].upper() + text[1:]


def dollars(microdollars: int) -> str:
    return f"${microdollars / 1e6:.4f}".rstrip("0").rstrip(".")
