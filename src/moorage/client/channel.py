"""A WebSocket into a running job, on the port and with the token of every other request."""

import base64
import os
import socket
import threading
from collections import deque
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode

from moorage.client.api import Api, in_path
from moorage.client.duplex import Duplex
from moorage.client.errors import Refused, ServerUnreachable
from moorage.wire.sessions import CHUNK_BYTES, Kind

_BROKEN = "The connection to the server broke."
# A network that has silently gone is noticed within half a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


class JobRef(NamedTuple):
    """It stands for whichever try of the job is running at the time."""

    run_name: str
    job_num: int = 0
    replica_num: int | None = None
    """None for the first replica that runs."""


class Channel:
    """Any threads may send while one receives. Failures are `ClientError`."""

    def __init__(self, api: Api, route: str, job: JobRef, **query: int) -> None:
        # It loads slowly, and most commands that could open a channel don't.
        from moorage.wire.framing import Framing

        named = {**job._asdict(), **query, "run_name": os.fsencode(job.run_name)}
        given = urlencode({name: value for name, value in named.items() if value is not None})
        path = f"/api/project/{in_path(api.project)}/sessions/{route}?{given}"
        handshake = {
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        }
        self._socket, reader = api.connection.upgrade(path, handshake)
        self._stream = Duplex(self._socket, reader)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._framing = Framing(is_client=True)
        self._received: deque[bytes] = deque()
        self._sending = threading.Lock()

    def send(self, kind: Kind, body: bytes = b"") -> None:
        frame = self._framing.message(bytes([kind]) + body)
        try:
            with self._sending:
                self._stream.write(frame)
        except (OSError, ValueError):
            raise ServerUnreachable(_BROKEN) from None

    def receive(self) -> tuple[int, bytes]:
        """A message's kind, and the rest of it."""
        while not self._received:
            if self._framing.has_ended:
                raise ServerUnreachable(_BROKEN)
            try:
                messages, answer = self._framing.feed(self._stream.read(CHUNK_BYTES))
            except (OSError, ValueError):
                raise ServerUnreachable(_BROKEN) from None
            self._received.extend(filter(None, messages))
            # To wait for a sender that is held up could hold it up for good.
            if answer and self._sending.acquire(blocking=False):
                with suppress(OSError, ValueError):
                    self._stream.write(answer)
                self._sending.release()
        message = self._received.popleft()
        if message[0] == Kind.FAULT:
            raise Refused(message[1:].decode(errors="replace"))
        return message[0], message[1:]

    def interrupt(self) -> None:
        """Hang up, which wakes the threads that use it."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._stream.close()
