"""A container on a real SSH host of the lab, beside doing it by hand."""

import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure, first_output_seconds, medians, ms
from tests.lab.hosts import open_lab
from tests.support.team import TeamShell


def by_hand_seconds(ssh, image):
    command = [*ssh, "docker", "run", "--rm", "--network=host", image, "sh", "-c", "'echo output'"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as child:
        assert child.stdout.readline() == b"output\n"
        return time.perf_counter() - start


def measure():
    with (
        open_lab() as lab,
        tempfile.TemporaryDirectory() as folder,
        closing(TeamShell(Path(folder), lab)) as team,
    ):
        team.create_fleet("lab", 1)
        options = ["-F", lab.folder / "ssh_config", "-o", f"ControlPath={folder}/ssh"]
        ssh = ["ssh", *options, lab.address(1)]
        subprocess.run([*ssh[:-1], "-fNM", ssh[-1]], check=True)
        task = {"type": "task", "image": lab.image, "commands": ["echo output"]}
        try:
            first_output_seconds(team.api, task)  # This pulls the image.
            ours, theirs = medians(
                21,
                lambda: first_output_seconds(team.api, task),
                lambda: by_hand_seconds(ssh, lab.image),
            )
        finally:
            subprocess.run([*ssh[:-1], "-qO", "exit", ssh[-1]], check=True)
    limit = 1.5 * theirs + 0.05
    beside = f"multiplexed ssh docker run {ms(theirs)}"
    what = "Submission to first output in a container on an SSH host"
    yield Figure(what, ms(ours), beside, f"<= {ms(limit)}", ours <= limit)
