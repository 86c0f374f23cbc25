"""Ours: reaching the web console, and knowing when to look again."""

from typing_extensions import TypedDict


class Addresses(TypedDict):
    console_url: str
    api_url: str
    """Services' URLs start at this."""


class Invitation(TypedDict):
    url: str
    """It signs a browser in as the caller, once, within `expires_in` seconds."""
    expires_in: int


class Redeemed(TypedDict):
    token: str


class Version(TypedDict):
    version: str
    """It differs whenever something in the project does. Output and metrics don't count."""
