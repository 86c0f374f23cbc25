"""A supervisor's link to the login node: its facts and output go out, and orders come in."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import socket
import threading
import time
from typing import Any, Mapping, cast

from ..doorbell import Order
from ..protocol import Ending, Progress
from .folders import LENGTH_BYTES, SharedSpool, pause_after
from .protocol import Fact

_SHORTEST_SYNC_SECONDS = 0.05


class Report:
    def __init__(self, spool: SharedSpool) -> None:
        self._file = os.open(spool.report, os.O_WRONLY)
        self._end = len(spool.report.read_bytes())
        self._lock = threading.Lock()

    def add(self, fact: Fact) -> None:
        line = json.dumps({"at": time.time(), **fact}).encode() + b"\n"
        with self._lock:
            os.pwrite(self._file, line, self._end)
            self._end += len(line)
        os.fsync(self._file)

    def add_ending(self, ending: Ending, message: str | None = None) -> None:
        """One that has no exit status."""
        self.add({"kind": "ended", "ending": ending, "exit_status": None, "message": message})

    def set_length(self, output_bytes: int) -> None:
        os.pwrite(self._file, b"%0*d" % (LENGTH_BYTES, output_bytes), 0)
        os.fsync(self._file)


class Courier:
    """A `Recorder` and an `Inbox`. It has threads, so fork the command before it starts."""

    def __init__(self, spool: SharedSpool, report: Report) -> None:
        self._spool = spool
        self._report = report
        self._output = spool.output.open("r+b", buffering=0)
        self._output_bytes = 0
        self._has_output = threading.Event()
        self._syncing = threading.Lock()
        self._is_pulling = False
        self._is_signalled = False
        self._orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self._bell, self._bell_push = os.pipe()
        self._busy_at = time.monotonic()
        self._stirred = threading.Event()

    def start(self) -> None:
        for work in (self._fetch_orders, self._sync_regularly):
            threading.Thread(target=work, daemon=True).start()

    def note_signal(self) -> None:
        """Safe in a signal handler."""
        if not self._is_signalled:
            self._is_signalled = True
            self._deliver({"order": "evicted"})

    def ask_for_session(self, line: socket.socket) -> None:
        self._deliver({"order": "session", "enclosure": line})

    def append_output(self, data: bytes) -> None:
        while data:
            written = self._output.write(data)
            self._output_bytes += written
            data = data[written:]
        self._has_output.set()

    def sync_output(self) -> None:
        with self._syncing:
            output_bytes = self._output_bytes
            os.fsync(self._output.fileno())
            self._report.set_length(output_bytes)

    def record_pulling(self, progress: Progress) -> None:
        if not self._is_pulling:
            self._is_pulling = True
            self._report.add({"kind": "pulling"})

    def record(self, fact: Mapping[str, Any]) -> None:
        if fact["kind"] == "ended" and self._is_signalled:
            self._report.add({"kind": "signalled"})
        self._report.add(cast(Fact, fact))
        self._busy_at = time.monotonic()
        self._stirred.set()

    def descriptors(self) -> list[int]:
        return [self._bell]

    def take_orders(self) -> list[Order]:
        orders = [self._orders.get() for _ in os.read(self._bell, 1024)]
        if any(order["order"] == "evicted" for order in orders):
            self._report.add({"kind": "signalled"})  # We may be killed before the end.
        return orders

    def announce_change(self) -> None:
        """The login node looks for itself."""

    def close(self) -> None:
        self._output.close()

    def _deliver(self, order: Order) -> None:
        self._orders.put(order)
        os.write(self._bell_push, b"!")

    def _fetch_orders(self) -> None:
        seen = 0
        while True:
            with contextlib.suppress(OSError):  # The file server may come back.
                for order in self._spool.read_orders()[seen:]:
                    self._deliver(order)
                    seen, self._busy_at = seen + 1, time.monotonic()
            self._stirred.wait(pause_after(time.monotonic() - self._busy_at))
            self._stirred.clear()

    def _sync_regularly(self) -> None:
        """A job that prints all the time costs the file server a few syncs a second at most."""
        began_at = time.monotonic()
        while self._has_output.wait():
            self._has_output.clear()
            with contextlib.suppress(OSError, ValueError):  # The last sync reports a failure.
                self.sync_output()
            time.sleep(max(pause_after(time.monotonic() - began_at) / 2, _SHORTEST_SYNC_SECONDS))
