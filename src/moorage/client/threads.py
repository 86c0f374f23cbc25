"""Work in the background of a program that handles its own signals."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from moorage.client.errors import ClientError


def in_background(work: Callable[[], object]) -> threading.Thread:
    """It ends quietly when a connection does: whoever reads from that tells of it."""

    def run() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGWINCH])
        with suppress(OSError, ClientError):
            work()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
