"""Ours: what a check of the setup found."""

from typing import Literal

from typing_extensions import TypedDict

Level = Literal["ok", "warning", "failure"]


class Finding(TypedDict):
    subject: str
    level: Level
    message: str
    remedy: str | None
