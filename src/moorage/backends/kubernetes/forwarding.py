"""A stream to a port of a pod, over the API server's WebSocket."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import ApiError, Socket
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.tracked import Tracked
from moorage.backends.relay import Stream

_DATA = b"\0"
_PORT_BYTES = 2
_LAST_WORDS_SECONDS = 10


@asynccontextmanager
async def forward(tracked: Tracked, namespace: Namespace, port: int) -> AsyncIterator[Stream]:
    """No failure here says that the connection to the cluster has broken: the watch decides."""
    try:
        async with (
            tracked.patient_until_over(_LAST_WORDS_SECONDS),
            namespace.forward_port(tracked.name, port) as socket,
        ):
            yield _Port(socket)
    except (ApiError, Unreachable, TimeoutError) as error:
        cause = str(error).rstrip(".") or "the pod has ended"
        raise ConnectionError(f"Port {port} of the pod can't be reached: {cause}.") from None


class _Port:
    """A frame starts with its channel: one for data, one for errors. Each begins with the port."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._bytes_to_skip = _PORT_BYTES

    async def receive(self) -> bytes:
        while (frame := await self._socket.receive()) is not None:
            if frame.startswith(_DATA):
                data = frame[1 + self._bytes_to_skip :]
                self._bytes_to_skip = max(self._bytes_to_skip - len(frame) + 1, 0)
                if data:
                    return data
        return b""

    async def send(self, data: bytes) -> None:
        try:
            await self._socket.send(_DATA + data)
        except Unreachable as error:
            raise ConnectionResetError from error

    def end_sending(self) -> None:
        """The protocol has no word for it."""
