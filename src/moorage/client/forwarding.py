"""Being attached to a job: its ports on this machine, across breaks and restarts."""

import errno
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Self

from moorage.client.api import Api
from moorage.client.channel import Channel, JobRef
from moorage.client.errors import ClientError, Refused, ServerUnreachable
from moorage.client.follow import patiently
from moorage.client.threads import in_background
from moorage.wire.runs import JobSpec, JobSubmission
from moorage.wire.sessions import CHUNK_BYTES, Kind

Ports = Mapping[int, int | None]
"""For each port of the job, the one on this machine. None is any free one."""

LOOPBACK = "127.0.0.1"

_PAUSE_SECONDS = 0.5


def declared_ports(spec: JobSpec) -> dict[int, int | None]:
    return {app["port"]: app["map_to_port"] for app in spec["app_specs"]}


def runs_here(submission: JobSubmission) -> bool:
    """Whether the job may be listening on this very machine, where we must not take its port."""
    place = submission["job_provisioning_data"]
    if place is None or place["backend"] != "remote":
        return False
    if place["region"] == "local":
        return place["hostname"] == socket.gethostname()
    try:
        socket.create_server((place["internal_ip"] or place["hostname"], 0)).close()
    except OSError:
        return False
    return True


def check_ports(ports: Ports, host: str = LOOPBACK) -> None:
    """Raise `ClientError` if one is taken."""
    with ExitStack() as listeners:
        for port, local_port in ports.items():
            listeners.enter_context(_listen(host, local_port, port))


class Attachment:
    """Until it is closed it forwards `ports`, and counts as someone being connected.

    A break ends the connections that are open, and new ones wait for the server. `say` is told
    of trouble, from other threads.
    """

    def __init__(
        self,
        api: Api,
        job: JobRef,
        ports: Ports,
        *,
        host: str = LOOPBACK,
        say: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._open_channel = partial(Channel, api, job=job)
        self._say = say
        self._complaints: dict[int, str] = {}
        self._channels: set[Channel] = set()
        self._closed = threading.Event()
        with ExitStack() as stack:
            self._listeners = {
                port: stack.enter_context(_listen(host, local_port, port))
                for port, local_port in ports.items()
            }
            stack.pop_all()
        self.ports: dict[int, int] = {p: s.getsockname()[1] for p, s in self._listeners.items()}
        """For each port of the job, the one on this machine."""
        for port, listener in self._listeners.items():
            in_background(partial(self._accept, listener, port))
        in_background(self._hold)

    def close(self) -> None:
        self._closed.set()
        for listener in self._listeners.values():
            _interrupt(listener)
            listener.close()
        for channel in list(self._channels):
            channel.interrupt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _kept(self, channel: Channel) -> Iterator[Channel]:
        self._channels.add(channel)
        try:
            if self._closed.is_set():
                channel.interrupt()
            yield channel
        finally:
            self._channels.discard(channel)
            channel.close()

    def _hold(self) -> None:
        is_broken = False
        while True:
            try:
                with self._kept(self._open_channel("hold")) as channel:
                    if is_broken:
                        self._say("Connected again.")
                    is_broken = False
                    channel.receive()
            except ServerUnreachable:
                if not is_broken and not self._closed.is_set():
                    self._say("The connection to the server broke. Trying again.")
                is_broken = True
            except ClientError:
                pass  # The job may be between two tries.
            if self._closed.wait(_PAUSE_SECONDS):
                return

    def _accept(self, listener: socket.socket, port: int) -> None:
        while not self._closed.is_set():
            try:
                in_background(partial(self._forward, listener.accept()[0], port))
            except OSError:
                self._closed.wait(_PAUSE_SECONDS)  # We may be out of descriptors.

    def _forward(self, local: socket.socket, port: int) -> None:
        def connect() -> Channel | None:
            return None if self._closed.is_set() else self._open_channel("connect", port=port)

        with closing(local):
            try:
                channel = patiently(connect)
            except Refused as error:
                # A browser asks again and again.
                if self._complaints.get(port) != str(error):
                    self._complaints[port] = str(error)
                    self._say(str(error))
                return
            if channel:
                self._complaints.pop(port, None)
                local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._kept(channel):
                    _splice(local, channel)


def _splice(local: socket.socket, channel: Channel) -> None:
    def pass_in() -> None:
        try:
            while data := local.recv(CHUNK_BYTES):
                channel.send(Kind.DATA, data)
        except OSError:
            channel.interrupt()
        channel.send(Kind.END)

    sender = in_background(pass_in)
    try:
        while True:
            kind, data = channel.receive()
            if kind == Kind.END:
                local.shutdown(socket.SHUT_WR)
            else:
                local.sendall(data)
    finally:
        # The server hangs up once both ends have said all.
        _interrupt(local)
        channel.interrupt()
        sender.join()


def _interrupt(sock: socket.socket) -> None:
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _listen(host: str, local_port: int | None, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, local_port or 0), family=family)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None)
        if number in (errno.EADDRINUSE, errno.EACCES):
            why = "is in use" if number == errno.EADDRINUSE else "needs root"
            advice = f"Choose another with -p LOCAL:{port}, or any with -p '*:{port}'."
            raise ClientError(f"Local port {local_port} {why}. {advice}") from None
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ClientError(f"Cannot listen on {host}: {reason}.") from None
