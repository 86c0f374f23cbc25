"""Gets an image onto the host."""

from __future__ import annotations

import base64
import json
import re
import time
from typing import Any, Callable, Iterable, NamedTuple

from ..failures import SetupFailed, is_about_a_full_disk
from ..protocol import Container, Progress
from .engine import Engine, EngineError
from .logins import find_saved_login, hide_login, name_registry

_PROGRESS_INTERVAL_SECONDS = 0.5
# Not the full grammar, which is the engine's to check, but what keeps a name whole in a URL.
_NAME = re.compile(r"[\w.:@\[\]-]+(/\w[\w.:@-]*)*", re.ASCII)
_FETCHED = ("Verifying Checksum", "Download complete", "Extracting", "Pull complete")


class Image(NamedTuple):
    command: list[str]
    env: dict[str, str]
    working_dir: str
    user: str
    was_pulled: bool


def obtain_image(
    engine: Engine,
    container: Container,
    report: Callable[[Progress], None],
    warn: Callable[[str], None],
) -> Image:
    """Pull it if it is absent, or if it is a `latest` that came from a registry."""
    name = container["image"]
    if not _NAME.fullmatch(name):
        raise SetupFailed(f'image: "{name}" is not the name of an image.')
    image = _inspect(engine, name)
    if image and not (image.was_pulled and split_reference(name)[1] == "latest"):
        return image
    if not image:
        report((0, 0))
    try:
        _pull(engine, container, report)
    except EngineError as error:
        if is_about_a_full_disk(str(error)):
            raise SetupFailed(f"The host has no room for {name}: {error}.", "refused") from None
        if not image or container["registry_login"]:
            raise SetupFailed(f"image: could not pull {name}: {error}.", "pull_failed") from None
        warn(f"using this host's copy of {name}, since it could not be refreshed: {error}")
    image = _inspect(engine, name)
    if not image:
        raise EngineError(f"{name} was pulled, but is not there")
    return image


def split_reference(name: str) -> tuple[str, str]:
    """The repository, and its digest or tag. Without either an engine would pull every tag."""
    name, _, digest = name.partition("@")
    repository, colon, tag = name.rpartition(":")
    if not colon or "/" in tag:
        repository, tag = name, ""
    return repository, digest or tag or "latest"


def follow_pull(lines: Iterable[bytes]) -> Iterable[Progress]:
    """The progress after each line about a layer to fetch. Raises the error that ends them."""
    layers: dict[str, tuple[int, int | None]] = {}
    for line in filter(bytes.strip, lines):
        event = json.loads(line)
        if "error" in event or "errorDetail" in event:
            raise EngineError(event.get("error") or event["errorDetail"].get("message", ""))
        layer, status = event.get("id", ""), event.get("status")
        detail = event.get("progressDetail") or {}
        if status in ("Pulling fs layer", "Waiting"):
            layers.setdefault(layer, (0, None))
        elif status == "Downloading":
            size = detail.get("total", 0)
            layers[layer] = (detail.get("current", 0), size if size > 0 else None)
        elif status in _FETCHED and layer in layers:
            size = max(layers[layer][0], layers[layer][1] or 0, detail.get("total", 0))
            layers[layer] = (size, size)
        elif status != "Already exists" or layers.pop(layer, None) is None:
            continue
        sizes = [size for _, size in layers.values()]
        total_bytes = 0 if None in sizes else sum(filter(None, sizes))
        yield sum(done for done, _ in layers.values()), total_bytes


def _inspect(engine: Engine, name: str) -> Image | None:
    try:
        found = engine.call("GET", f"/images/{name}/json")
    except EngineError as error:
        if error.status == 404:
            return None
        if error.status == 400 or "reference format" in str(error) or "lowercase" in str(error):
            raise SetupFailed(f'image: "{name}" is not the name of an image.') from None
        raise
    config: dict[str, Any] = found.get("Config") or {}
    return Image(
        command=[*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())],
        env=dict(variable.partition("=")[::2] for variable in config.get("Env") or ()),
        working_dir=config.get("WorkingDir") or "/",
        user=config.get("User") or "",
        # Podman files what was built here under `localhost/`, and gives it a digest too.
        was_pulled=any(
            not each.startswith("localhost/") for each in found.get("RepoDigests") or ()
        ),
    )


def _pull(engine: Engine, container: Container, report: Callable[[Progress], None]) -> None:
    repository, tag = split_reference(container["image"])
    registry = name_registry(repository)
    given = container["registry_login"]
    login = {"username": given[0], "password": given[1]} if given else find_saved_login(registry)
    encoded = base64.urlsafe_b64encode(json.dumps({**login, "serveraddress": registry}).encode())
    headers = {"X-Registry-Auth": encoded.decode()} if login else {}
    query = {"fromImage": repository, "tag": tag}
    progress = None
    next_report = 0.0
    try:
        # Unpacking a large layer is silent for as long as it takes. A stop ends the wait.
        with engine.open("POST", "/images/create", query, None, headers, timeout_seconds=None) as r:
            for progress in follow_pull(r):
                if time.monotonic() >= next_report:
                    next_report = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
                    report(progress)
    except EngineError as error:
        raise EngineError(hide_login(str(error), login)) from None
    if progress:
        report(progress)
