"""Working inside a container on an SSH host of the lab, beside plain ssh to that host."""

import re
import socket
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, medians, ms, seconds
from tests.lab.hosts import open_lab
from tests.support.shell import read_until
from tests.support.ssh import OpenSsh, free_port
from tests.support.team import TeamShell

MEGABYTES = 256
BLOCK = bytes(10**6)
# The first byte says which way the data goes.
JOB = f"""
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print("listening", flush=True)
    while True:
        with server.accept()[0] as line:
            if line.recv(1) == b"d":
                for _ in range({MEGABYTES}):
                    line.sendall(bytes({len(BLOCK)}))
            else:
                while line.recv(1 << 20):
                    pass
"""


def transfer(port, way):
    with socket.create_connection(("127.0.0.1", port)) as line:
        line.sendall(way)
        if way == b"u":
            for _ in range(MEGABYTES):
                line.sendall(BLOCK)
            line.shutdown(socket.SHUT_WR)
        received = sum(iter(partial(line.recv_into, bytearray(1 << 20)), 0))
    assert received == (MEGABYTES * len(BLOCK) if way == b"d" else 0)


def rate(port, way):
    return MEGABYTES / seconds(lambda: transfer(port, way))


def measure():
    with (
        open_lab() as lab,
        tempfile.TemporaryDirectory() as folder,
        closing(TeamShell(Path(folder), lab)) as team,
    ):
        team.create_fleet("lab", 1)
        # It has the whole host, and so the host's network, where sshd reaches it too.
        team.submit("box", 'python3 -c "$JOB"', env={"JOB": JOB})
        team.printed("box", b"listening")
        plain = ["ssh", "-F", lab.folder / "ssh_config", "-o", "ControlPath=none"]
        yield _exec(team, [*plain, lab.address(1), "true"])

        said = read_until(team.spawn("attach", "box", "-p", "*:8000").stderr, b"to port 8000.")
        attached, ours, theirs = int(re.search(rb":(\d+) to", said)[1]), free_port(), free_port()
        tunnel = [*plain, "-L", f"{theirs}:127.0.0.1:8000", lab.address(1), "echo ready; cat"]
        with (
            subprocess.Popen(tunnel, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
            OpenSsh(team).connected("-L", f"{ours}:localhost:8000", "box"),
        ):
            read_until(child.stdout, b"ready")
            for name, way in (("from", b"d"), ("to", b"u")):
                rates = medians(5, *(partial(rate, p, way) for p in (attached, ours, theirs)))
                yield from _throughput(name, *rates)


def _exec(team, plain):
    ours, theirs = medians(
        11,
        lambda: seconds(lambda: team.ok("exec", "box", "--", "true")),
        lambda: seconds(lambda: subprocess.run(plain, stdin=subprocess.DEVNULL, check=True)),
    )
    what = "moorage exec RUN -- true, in a container on an SSH host"
    return Figure(what, ms(ours), f"ssh HOST true {ms(theirs)}", "< 500 ms", ours < 0.5)


def _throughput(direction, attached, by_ssh, plain):
    beside = f"ssh -L to the host {plain:.0f} MB/s"
    what, least = f"A forwarded port, {direction} the job", plain / 2
    yield Figure(what, f"{attached:.0f} MB/s", beside, f">= {least:.0f} MB/s", attached >= least)
    yield Figure(f"ssh -L to the run, {direction} the job", f"{by_ssh:.0f} MB/s", beside)
