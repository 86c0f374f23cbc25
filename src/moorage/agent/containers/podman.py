"""Has Podman serve its API to one caller, where no service of the host's does."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import subprocess
import tempfile
import time

from ..forking import fork
from .engine import Engine, EngineDown

# As systemd would, we hand it a socket that already listens, so nobody has to wait for one.
_SERVE = "LISTEN_PID=$$ LISTEN_FDS=1 exec podman system service --time=0 3>&1 >/dev/null"
# Of several that race to make a user's namespace, the losers would drop the socket as they join it.
_MAKE_NAMESPACE = "podman unshare true >/dev/null 2>&1"
_ERROR = re.compile(r'^Error: (.+)|level=(?:error|fatal) msg="(.+)"', re.MULTILINE)
_REASON_CHARACTERS = 300
_LAST_WORDS_SECONDS = 1


class PodmanService:
    """It lives until every process that holds `descriptors` has ended, however that happens.

    Podman leaves helpers behind that all of a user's containers share. They must not pass for a
    job's processes, so a supervisor starts this before it adopts and marks its descendants.
    """

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        watched_end, lifeline = os.pipe()
        with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryDirectory() as folder:
            listener.bind(f"{folder}/api")
            listener.listen()
            # This outlasts the name, and is then the only way to connect.
            self._handle = os.open(f"{folder}/api", os.O_PATH)
            keep = (listener.fileno(), watched_end, self._log.fileno())

            def detach() -> None:
                fork(lambda: _serve(*keep), keep)

            os.waitpid(fork(detach, keep), 0)
        os.close(watched_end)
        self.descriptors = (self._handle, lifeline, self._log.fileno())

    def connect(self) -> Engine:
        try:
            return Engine(f"/proc/self/fd/{self._handle}", "Podman")
        except EngineDown as fault:
            raise EngineDown(f"Podman failed to start: {self._read_reason() or fault}") from None

    def _read_reason(self) -> str:
        # It may drop the socket a moment before it says why.
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while True:
            log = os.pread(self._log.fileno(), 65536, 0).decode(errors="replace")
            errors = [plain or logged.replace('\\"', '"') for plain, logged in _ERROR.findall(log)]
            if errors or time.monotonic() > deadline:
                reason = errors[-1] if errors else " ".join(log.split())
                return reason[:_REASON_CHARACTERS].rstrip(".")
            time.sleep(0.02)


def _serve(listener: int, lifeline: int, log: int) -> None:
    script = f"{_MAKE_NAMESPACE}; {_SERVE}" if os.getuid() else _SERVE
    service = subprocess.Popen(["/bin/sh", "-c", script], stdout=listener, stderr=log)
    os.close(listener)
    os.read(lifeline, 1)
    service.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        service.wait(timeout=60)
    service.kill()
