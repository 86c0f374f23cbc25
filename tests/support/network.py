"""A network that has only loopback, and that no lab changes."""

import contextlib
import ctypes
import os
import subprocess

_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def own_network():
    """For this thread and all that it starts meanwhile. It needs root."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net", "rb") as shared:
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(shared.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
