"""Jobs' output."""

from typing_extensions import TypedDict

OFFSET_HEADER = "X-Moorage-Offset"
"""On a stream of output: the offset of its first byte."""


class LogEntry(TypedDict):
    timestamp: str
    log_source: str
    message: str
    """Base64."""


class LogPage(TypedDict):
    logs: list[LogEntry]
    next_token: str | None
    external_url: None
