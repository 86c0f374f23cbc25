"""The built-in proxy, to a container on an SSH host of the lab."""

import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.load import lab_figures
from tests.lab.hosts import open_lab
from tests.support.team import TeamShell


def measure():
    with (
        open_lab() as lab,
        tempfile.TemporaryDirectory() as folder,
        closing(TeamShell(Path(folder), lab)) as team,
    ):
        # The second host is for the update's extra replica.
        team.create_fleet("lab", 1, 2)
        yield from lab_figures(team, lab.image, "over SSH")
