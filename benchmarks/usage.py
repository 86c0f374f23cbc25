"""What a server's process costs."""

import re
import time
from pathlib import Path

import psutil

_SETTLE_SECONDS = 2
_WATCH_SECONDS = 20


def idle_use(pid):
    """Resident bytes, and the share of one core, of a process and its children together."""
    time.sleep(_SETTLE_SECONDS)
    server = psutil.Process(pid)
    family = [server, *server.children(recursive=True)]

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before = cpu_seconds()
    time.sleep(_WATCH_SECONDS)
    share = (cpu_seconds() - before) / _WATCH_SECONDS
    return sum(process.memory_info().rss for process in family), share


def peak_bytes_of(pid):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
