"""What connections to real SSH hosts cost while nothing runs."""

import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.usage import idle_use
from moorage.model.hardware import MIB
from tests.lab.hosts import HOSTS_WITH_DOCKER, open_lab
from tests.support.shell import until
from tests.support.team import TeamShell

HOSTS = [max(HOSTS_WITH_DOCKER) + 1 + number for number in range(200)]


def measure():
    with (
        open_lab(hosts=HOSTS) as lab,
        tempfile.TemporaryDirectory() as folder,
        closing(TeamShell(Path(folder), lab)) as team,
    ):
        # A host with GPUs is looked at six times as often.
        for host in HOSTS:
            lab.gpu(host)
        team.create_fleet("lab", *HOSTS, runtime="process")
        until(lambda: team.instances("lab", "status", "unreachable") == [("idle", False)] * 200)
        memory, cpu = idle_use(team.home.find_server().pid)
    what = f"Idle CPU with {len(HOSTS)} SSH hosts"
    yield Figure(what, f"{cpu:.2%}", f"{memory / MIB:.0f} MiB", "< 3%", cpu < 0.03)
