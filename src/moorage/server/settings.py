"""How one server is set up."""

from dataclasses import dataclass, field

from moorage.wire.home import Home


class StartupError(Exception):
    """The server can't start. The message is for users."""


@dataclass(frozen=True, slots=True)
class Settings:
    home: Home
    host: str = "127.0.0.1"
    port: int = 0
    """0 is any free one."""
    token: str | None = field(default=None, repr=False)
    """The admin's. None keeps the last one, or makes one up."""
    has_local_fleet: bool = False
    idle_exit_seconds: float | None = None
    """Set for the embedded server only."""
