"""The proxy's front door: who may reach which service, and how often."""

from time import monotonic

from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.control.state import State
from moorage.model.run import Run
from moorage.server.proxy.limits import Limiter, key_of, limits_on
from moorage.server.proxy.models import Bodies, chat_path, listing, models_in
from moorage.server.proxy.relay import Relay
from moorage.server.proxy.replies import Declined, forbidden, send_json, send_whole
from moorage.server.proxy.request import Request
from moorage.server.proxy.routes import ToModels, ToService, route
from moorage.spec.errors import did_you_mean, show
from moorage.spec.service import Service

_METHODS = {"models": "GET", "chat/completions": "POST"}


class Proxy:
    """An ASGI app that takes what is meant for services, and leaves the rest to `api`."""

    def __init__(self, api: ASGIApp, state: State, relay: Relay, domain: str | None) -> None:
        self._api = api
        self._state = state
        self._relay = relay
        self._domain = domain
        self._limiter = Limiter()
        self._bodies = Bodies()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = b""
        if self._domain:
            host = next((value for name, value in scope["headers"] if name == b"host"), b"")
        to = route(host, scope["raw_path"], self._domain)
        if to is None:
            await self._api(scope, receive, send)
            return
        request = Request(scope, receive, send, self._state)
        with request.inbound.while_open():
            try:
                if isinstance(to, ToService):
                    await self._serve(request, to)
                else:
                    await self._serve_models(request, to)
            except Declined as why:
                self._relay.meters.declined[why.status] += 1
                request.inbound.forgo_body()
                shape = why.in_our_shape() if isinstance(to, ToService) else why.in_openai_shape()
                await send_json(send, why.status, shape, why.headers)

    async def _serve(self, request: Request, to: ToService) -> None:
        if to.run and not to.path:
            # Before any lookup, so that it tells a stranger nothing.
            query = request.scope["query_string"]
            location = to.mount + b"/" + (b"?" + query if query else b"")
            request.inbound.forgo_body()
            await send_whole(request.send, 308, [(b"location", location)])
            return
        project = self._state.project_named(to.project)
        run = self._state.run_named(project.id, to.run) if project else None
        service = run.spec.configuration if run else None
        is_open = isinstance(service, Service) and not service.auth
        if not is_open and not request.is_from_member(project):
            raise forbidden()
        if not run or not isinstance(service, Service):
            raise Declined(404, f"Project {show(to.project)} has no service {show(to.run)}.")
        kept, stripped = (b"", to.mount) if service.strip_prefix else (to.mount, b"")
        if service.rate_limits:
            self._limit(request, run, service, to.path, kept)
        await self._relay.forward(request, run, kept + to.path, stripped)

    async def _serve_models(self, request: Request, to: ToModels) -> None:
        project = self._state.project_named(to.project)
        is_member = request.is_from_member(project)
        runs = self._state.services.values()
        if not is_member and not (project and models_in(runs, project, is_member=False)):
            raise forbidden()
        if not project:
            raise Declined(404, f"There is no project {show(to.project)}.")
        method = _METHODS.get(to.path)
        if request.scope["method"] != method:
            why = Declined(405 if method else 404, "There is GET models and POST chat/completions.")
            why.headers += [(b"allow", method.encode())] if method else []
            raise why
        if to.path == "models":
            shape = listing(models_in(runs, project, is_member=is_member), project.name)
            await send_json(request.send, 200, shape, [])
            return
        async with self._bodies.model_named_by(request) as name:
            models = models_in(runs, project, is_member=is_member)
            if name not in models:
                if not is_member:
                    raise forbidden()
                message = f"There is no model {show(name)}.{did_you_mean(name, models)}"
                raise Declined(404, message, code="model_not_found")
            run, service, model = models[name]
            path = chat_path(model)
            self._limit(request, run, service, path)
            await self._relay.forward(request, run, path)

    def _limit(
        self, request: Request, run: Run, service: Service, path: bytes, mount: bytes = b""
    ) -> None:
        for limit in limits_on(service.rate_limits, path.decode(), mount.decode()):
            key = key_of(limit, request.address, request.scope["headers"])
            if wait_seconds := self._limiter.admit(run.id, limit, key, monotonic()):
                rate = f"{limit.rps:g} a second, with a burst of {limit.burst}"
                message = f"Requests to {show(limit.prefix)} are limited to {rate}."
                raise Declined(429, message, retry_seconds=wait_seconds)
