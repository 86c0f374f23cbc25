"""Amounts in words, as messages show them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from moorage.model.hardware import GIB, MIB, GpuModel


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count} {noun if count == 1 else plural}"


def gigabytes(size_bytes: float) -> str:
    """Round down, so that a machine never seems to have what it lacks."""
    return f"{_tenths(size_bytes / GIB)}GB"


def megabytes(size_bytes: int) -> str:
    """Or gigabytes, from one on."""
    return gigabytes(size_bytes) if size_bytes >= GIB else f"{_tenths(size_bytes / MIB)}MB"


def _tenths(amount: float) -> str:
    return f"{int(amount * 10) / 10:.1f}".removesuffix(".0")


def cards(gpus: Iterable[GpuModel]) -> str:
    """Such as `A100:80GB:2`."""
    return ", ".join(f"{_card(gpu)}:{count}" for gpu, count in Counter(gpus).items())


def _card(gpu: GpuModel) -> str:
    return f"{gpu.name}:{gigabytes(gpu.memory_bytes)}" if gpu.memory_bytes else gpu.name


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
