"""Starting and stopping the server in `MOORAGE_HOME`."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from moorage.client.errors import ClientError
from moorage.wire.home import Address, Home

IDLE_EXIT_SECONDS = 30 * 60

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.01


@contextmanager
def turn_to_start(home: Home) -> Iterator[None]:
    """While we have it, no other command starts a server."""
    home.create()
    with home.start_lock.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_server(home: Home) -> Address:
    """The server of this home, started if there is none."""
    with turn_to_start(home):
        return _settled(home) or _start(home)


def stop_server(home: Home) -> bool:
    """False if there was none. Its jobs go on."""
    if (address := _settled(home)) is None:
        return False
    with suppress(ProcessLookupError):
        os.kill(address.pid, signal.SIGTERM)
    _wait_until(lambda: not home.has_server() or home.find_server() not in (None, address), home)
    return True


def _settled(home: Home) -> Address | None:
    """Wait out a server that is starting or stopping."""
    _wait_until(lambda: not home.has_server() or home.find_server() is not None, home)
    return home.find_server()


def _start(home: Home) -> Address:
    # The server would hand a dead one's address out for the moment before it removes it.
    home.address.unlink(missing_ok=True)
    with home.log.open("ab") as log:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "moorage.server", str(IDLE_EXIT_SECONDS)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=home.server,
            env={**os.environ, "MOORAGE_HOME": str(home.path)},
            start_new_session=True,
        )
    assert server.stdout is not None
    with server.stdout:
        _wait_until(lambda: server.poll() is not None or home.find_server() is not None, home)
        if address := home.find_server():
            return address
        reason = os.fsdecode(server.stdout.read()).strip() or f"Its log is {home.log}."
    raise ClientError(f"The embedded server did not start. {reason}")


def _wait_until(condition: Callable[[], bool], home: Home) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise ClientError(
                f"The server has been starting or stopping for {_PATIENCE_SECONDS}s."
                f" Its log is {home.log}."
            )
        time.sleep(_POLL_SECONDS)
