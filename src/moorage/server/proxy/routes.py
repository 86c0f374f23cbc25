"""Where a request is going, by its host and path alone."""

from typing import NamedTuple

from moorage.control.bootstrap import PROJECT


class ToService(NamedTuple):
    project: str
    run: str
    mount: bytes
    """The service's own URL path, without the last slash. Empty under a domain."""
    path: bytes
    """What follows that, as it was written."""


class ToModels(NamedTuple):
    project: str
    path: str


def route(host: bytes, raw_path: bytes, domain: str | None) -> ToService | ToModels | None:
    """None for a request to the API. A missing or malformed name is one that nothing has."""
    if domain:
        name = host.decode("latin-1").lower().partition(":")[0].removesuffix(".")
        if name.endswith(f".{domain}"):
            run, _, project = name.removesuffix(f".{domain}").partition(".")
            return ToService(project or PROJECT, run, b"", raw_path)
    if raw_path.startswith(b"/proxy/services/"):
        parts = raw_path.split(b"/", 5)[:5]
        mount = b"/".join(parts)
        run = parts[4].decode() if len(parts) > 4 else ""
        return ToService(parts[3].decode(), run, mount, raw_path[len(mount) :])
    if raw_path.startswith(b"/proxy/models/"):
        project, _, path = raw_path.decode().removeprefix("/proxy/models/").partition("/")
        return ToModels(project, path.removeprefix("v1/"))
    return None
