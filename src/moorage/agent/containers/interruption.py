"""Lets a stop break into slow setup, but never between creating a container and knowing its id."""

from __future__ import annotations

import contextlib
import signal
from typing import Iterator, NoReturn

SIGNAL = signal.SIGUSR1


class Interrupted(BaseException):
    pass


def defer_interruptions() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGNAL])
    signal.signal(SIGNAL, _interrupt)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGNAL])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGNAL])


def _interrupt(number: int, frame: object) -> NoReturn:
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGNAL])
    raise Interrupted
