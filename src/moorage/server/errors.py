"""How a server fails to start."""


class StartupError(Exception):
    """The message is for users."""
