"""A project's models, as OpenAI's API names them."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from moorage.model.account import Project
from moorage.model.run import Run
from moorage.server.proxy.headers import as_target
from moorage.server.proxy.replies import Declined
from moorage.server.proxy.request import Request
from moorage.spec.service import Service
from moorage.spec.serving import OpenAiModel

MAX_BODY_BYTES = 16 * 1024**2
MAX_HELD_BYTES = 512 * 1024**2

Served = tuple[Run, Service, OpenAiModel]


def models_in(runs: Iterable[Run], project: Project, *, is_member: bool) -> dict[str, Served]:
    """Those that the caller may use, by name. Of services with one name, the oldest has it."""
    served = [
        (run, service, service.model)
        for run in runs
        if isinstance(service := run.spec.configuration, Service)
        and run.project_id == project.id
        and isinstance(service.model, OpenAiModel)
        and (is_member or not service.auth)
    ]
    # One that is on its way out yields to its successor.
    served.sort(key=lambda each: (each[0].reason is not None, each[0].submitted_at, each[0].id))
    models: dict[str, Served] = {}
    for each in served:
        models.setdefault(each[2].name, each)
    return models


def listing(models: dict[str, Served], owner: str) -> object:
    data = [
        {
            "object": "model",
            "id": name,
            "created": int(run.submitted_at.timestamp()),
            "owned_by": owner,
        }
        for name, (run, _, _) in models.items()
    ]
    return {"object": "list", "data": data}


def chat_path(model: OpenAiModel) -> bytes:
    steps = filter(None, (model.prefix.strip("/"), "chat/completions"))
    return as_target("/" + "/".join(steps))


class Bodies:
    """The bodies that are in memory because they had to be read to be routed."""

    def __init__(self) -> None:
        self._held_bytes = 0

    @asynccontextmanager
    async def model_named_by(self, request: Request) -> AsyncIterator[str]:
        body, counted_bytes = bytearray(), 0
        try:
            _check_size(request.length or 0)
            while (so_far := await request.read_more()) is not None:
                body = so_far
                self._held_bytes += len(body) - counted_bytes
                counted_bytes = len(body)
                _check_size(counted_bytes)
                if self._held_bytes > MAX_HELD_BYTES:
                    raise Declined(503, "Too many large requests are open.", retry_seconds=1)
            yield _model_in(body)
        finally:
            self._held_bytes -= counted_bytes


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        limit = f"A request here may be at most {MAX_BODY_BYTES // 1024**2}MB."
        raise Declined(413, f"{limit} The service's own URL has no limit.")


def _model_in(body: bytearray) -> str:
    try:
        name = json.loads(body)["model"]
    except (ValueError, LookupError, TypeError, RecursionError):
        name = None
    if not isinstance(name, str):
        raise Declined(400, 'The body must be a JSON object with a "model".')
    return name
