"""Moorage finds room for GPU work and runs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moorage.client.errors import ClientError, NotFound, Refused, ServerUnreachable
    from moorage.client.run import Run, RunStatus
    from moorage.client.sdk import Client
    from moorage.spec.dev_environment import DevEnvironment
    from moorage.spec.service import Service
    from moorage.spec.task import Task

__version__ = "0.1.0"
__all__ = [
    "Client",
    "ClientError",
    "DevEnvironment",
    "NotFound",
    "Refused",
    "Run",
    "RunStatus",
    "ServerUnreachable",
    "Service",
    "Task",
]

# Each is loaded on first use, so that the command line pays only for what it needs.
_MODULES = {
    "Client": "client.sdk",
    **dict.fromkeys(("Run", "RunStatus"), "client.run"),
    **dict.fromkeys(("ClientError", "NotFound", "Refused", "ServerUnreachable"), "client.errors"),
    "DevEnvironment": "spec.dev_environment",
    "Service": "spec.service",
    "Task": "spec.task",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'moorage' has no attribute {name!r}")
    return getattr(import_module(f"moorage.{_MODULES[name]}"), name)
