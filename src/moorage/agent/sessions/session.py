"""A child of the supervisor that joins one tunnel to one guest.

It forks nothing once the guest is there, so unlike the agent it may have threads.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import threading
from typing import Iterator

from ..protocol import CHUNK_BYTES
from . import packets
from .guest import Guest, Inside, Refusal

# Once the attempt is ending, a reader that takes nothing for so long must not hold it up.
_STALL_MILLISECONDS = 1000
_LAST_INPUT_SECONDS = 10


def serve(line: socket.socket, inside: Inside) -> None:
    line.setblocking(True)
    incoming = _receive(line)
    kind, body = next(incoming)
    wanted = json.loads(body)
    try:
        guest = inside.run(wanted) if kind == packets.RUN else inside.connect(wanted)
    except (Refusal, OSError) as error:
        reason = f"The job's host failed: {error}." if isinstance(error, OSError) else str(error)
        line.sendall(packets.pack(packets.REFUSED, reason.encode(errors="replace")))
        return
    is_command = kind == packets.RUN
    has_terminal = is_command and bool(wanted["terminal"])
    _Session(line, guest, is_command=is_command, has_terminal=has_terminal).run(incoming)


def _receive(line: socket.socket) -> Iterator[tuple[int, bytes]]:
    unpacker = packets.Unpacker()
    with contextlib.suppress(OSError):
        for received in iter(lambda: line.recv(CHUNK_BYTES), b""):
            yield from unpacker.feed(received)


class _Session:
    def __init__(
        self, line: socket.socket, guest: Guest, *, is_command: bool, has_terminal: bool
    ) -> None:
        self._line = line
        self._guest = guest
        self._is_command = is_command
        self._has_terminal = has_terminal
        self._alarms, self._alarm = os.pipe()
        self._is_ending = False
        self._has_exited = False
        self._packets_begun = self._packets_sent = 0

    def run(self, incoming: Iterator[tuple[int, bytes]]) -> None:
        os.set_blocking(self._alarm, False)
        signal.set_wakeup_fd(self._alarm)
        signal.signal(signal.SIGTERM, self._note_ending)
        feeder = threading.Thread(target=self._pass_input, args=(incoming,))
        feeder.start()
        threading.Thread(target=self._pass_output).start()
        self._watch()
        if not self._is_command and not self._is_ending:
            feeder.join(_LAST_INPUT_SECONDS)  # What was sent before a close still counts.
        if not self._has_exited:
            self._guest.hang_up()

    def _watch(self) -> None:
        """Return once the caller has gone, or the attempt is ending and we are in its way.

        To leave as soon as the guest has would fail the caller's writes, and with them its reads.
        """
        poll = select.poll()
        poll.register(self._line, select.POLLHUP)
        poll.register(self._alarms, select.POLLIN)
        while not (self._is_ending and self._has_exited):
            begun = self._packets_begun
            events = dict(poll.poll(_STALL_MILLISECONDS if self._is_ending else None))
            if self._line.fileno() in events or (not events and self._packets_sent < begun):
                return
            if events:
                os.read(self._alarms, 64)

    def _note_ending(self, *_: object) -> None:
        self._is_ending = True
        if self._has_terminal and not self._has_exited:
            self._guest.hang_up()  # A shell ignores SIGTERM, and would sit out the whole grace.

    def _pass_input(self, incoming: Iterator[tuple[int, bytes]]) -> None:
        for kind, body in incoming:
            with contextlib.suppress(OSError):
                if kind == packets.INPUT:
                    self._guest.write(body)
                elif kind == packets.END_OF_INPUT and not self._has_terminal:
                    self._guest.close_input()
                elif kind == packets.RESIZE and self._has_terminal:
                    self._guest.resize(*json.loads(body))

    def _pass_output(self) -> None:
        with contextlib.suppress(OSError):
            try:
                self._send(packets.OPENED, b"")
                for kind, data in self._guest.output():
                    self._send(kind, data)
                status = self._guest.wait()
                try:
                    self._send(packets.EXITED, b"%d" % status)
                finally:
                    self._has_exited = True
                    os.write(self._alarm, b"!")
            finally:
                self._line.shutdown(socket.SHUT_WR)

    def _send(self, kind: int, body: bytes) -> None:
        self._packets_begun += 1
        self._line.sendall(packets.pack(kind, body))
        self._packets_sent += 1
