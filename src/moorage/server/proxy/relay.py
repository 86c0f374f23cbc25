"""Passing one request to a replica, and its reply back."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter

from moorage.control.meters import Meters
from moorage.control.traffic import NoReplica, Traffic
from moorage.model.replicas import service_of
from moorage.model.run import Run
from moorage.server.proxy.headers import UPGRADE, for_client, head
from moorage.server.proxy.outbound import Outbound, Silent
from moorage.server.proxy.pool import Pool
from moorage.server.proxy.replies import Declined
from moorage.server.proxy.request import Request
from moorage.server.proxy.tunnel import tunnel

_RETRY_SECONDS = 5
# A request that crashes whatever gets it must not get every replica.
_MAX_SILENT_REPLICAS = 3


class Relay:
    def __init__(self, traffic: Traffic, pool: Pool, meters: Meters) -> None:
        self.meters = meters
        self._traffic = traffic
        self._pool = pool

    async def forward(
        self, request: Request, run: Run, path: bytes, stripped_prefix: bytes = b""
    ) -> None:
        """Raises `Declined` only while nothing has been sent to the client."""
        extra = UPGRADE if request.inbound.wants_websocket else []
        request_head = request.head_for(path, stripped_prefix, extra)
        fault: OSError | None = None
        silent_replicas = 0
        with self._while_allowed(request, run), self._traffic.visit(run.id) as visit:
            while silent_replicas < _MAX_SILENT_REPLICAS:
                try:
                    attempt_id = await visit.replica()
                except NoReplica as cause:
                    if fault:
                        break
                    raise Declined(503, str(cause), retry_seconds=_RETRY_SECONDS) from None
                try:
                    return await self._ask(request, request_head, attempt_id)
                except _NotSent as error:
                    fault = error
                except ConnectionError as error:
                    fault = error
                    if not (isinstance(error, Silent) and request.can_resend):
                        break
                    silent_replicas += 1
        raise Declined(502, f'A replica of "{run.name}" failed: {str(fault).rstrip(".")}.')

    def _while_allowed(self, request: Request, run: Run) -> AbstractContextManager[None]:
        if request.user is None or not service_of(run.spec).auth:
            return nullcontext()
        return self._traffic.while_member(request.user, run, request.inbound.abort)

    async def _ask(self, request: Request, request_head: bytes, attempt_id: str) -> None:
        if outbound := self._pool.take(attempt_id, can_resend=request.can_resend):
            try:
                return await self._exchange(request, request_head, attempt_id, outbound)
            except Silent:
                # It may have closed an idle connection just as we used it.
                if not request.can_resend:
                    raise
        try:
            outbound = await self._pool.open(attempt_id)
        except OSError as error:
            raise _NotSent(error.strerror or str(error)) from None
        return await self._exchange(request, request_head, attempt_id, outbound)

    async def _exchange(
        self, request: Request, request_head: bytes, attempt_id: str, outbound: Outbound
    ) -> None:
        began = perf_counter()
        outbound.begin(request_head)
        # A replica may answer before it has read the body, or while it does.
        upload = asyncio.create_task(request.upload(outbound)) if request.has_body else None
        try:
            await outbound.head()
            self.meters.reply_times.observe(perf_counter() - began)
            self.meters.replies[outbound.status // 100] += 1
            if outbound.status == 101:
                await _switch(request, outbound)
            else:
                await _reply(request, outbound)
        finally:
            is_sent = not upload or (upload.done() and not upload.cancelled() and upload.result())
            if upload:
                upload.cancel()
            if is_sent and outbound.is_reusable:
                self._pool.keep(attempt_id, outbound)
            elif outbound.status == 101:
                outbound.transport.close()
            else:
                outbound.transport.abort()


class _NotSent(ConnectionError):
    """The replica has seen nothing of the request."""


async def _reply(request: Request, outbound: Outbound) -> None:
    send, status = request.send, outbound.status
    headers = for_client(status, outbound.headers)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    has_more = True
    while has_more:
        try:
            body = await outbound.read()
        except ConnectionError:
            request.inbound.cut()
            return
        has_more = not outbound.is_read
        await send({"type": "http.response.body", "body": body, "more_body": has_more})


async def _switch(request: Request, outbound: Outbound) -> None:
    if not request.inbound.wants_websocket or not outbound.has_switched:
        raise ConnectionError("it switched protocols, but not to a WebSocket that was asked for")
    headers = for_client(101, outbound.headers) + UPGRADE
    await tunnel(request.inbound, outbound, head(b"HTTP/1.1 101 Switching Protocols", headers))
