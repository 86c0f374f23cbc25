"""First output, and the load on the controller, on the lab's Slurm."""

import random
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure, first_output_seconds, medians, ms
from tests.lab.slurm import open_slurm
from tests.support.shell import until
from tests.support.team import SlurmShell

MANY = 50
WATCHED_SECONDS = 30
WAITS = {"retry": {"on_events": ["no-capacity"]}}


def at_any_moment(measurement):
    """Slurm schedules once a second, and a loop would fall into step with it."""
    time.sleep(random.random())
    return measurement()


def bare_seconds(slurm, shell):
    """From typing `sbatch` in a shell that is already open, to the first byte in its file."""
    output = slurm.home / "bare.out"
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    shell.stdin.write(b"sbatch --quiet --output=bare.out --wrap='echo output'\n")
    until(lambda: output.exists() and output.read_bytes())
    return time.perf_counter() - start


def commands_in_a_while(commands):
    before = len(commands())
    time.sleep(WATCHED_SECONDS)
    return commands()[before:]


def measure():
    with (
        open_slurm() as slurm,
        tempfile.TemporaryDirectory() as folder,
        closing(SlurmShell(Path(folder), slurm)) as shell,
    ):
        shell.create_fleet()
        task = {"type": "task", "commands": ["echo output"]}
        ssh = ["ssh", "-F", slurm.folder / "ssh_config", "lab@labs1", "sh"]
        with subprocess.Popen(ssh, stdin=subprocess.PIPE, bufsize=0) as login:
            ours, bare = medians(
                21,
                lambda: at_any_moment(lambda: first_output_seconds(shell.api, task)),
                lambda: at_any_moment(lambda: bare_seconds(slurm, login)),
            )
        beside = f"sbatch {ms(bare)}"
        what = "Submission to first output on Slurm"
        yield Figure(what, ms(ours), beside, "<= sbatch + 1 s", ours <= bare + 1)

        until(lambda: not list(shell.api.list_runs(only_active=True)))
        commands = slurm.record_commands()
        idle = len(commands_in_a_while(commands))
        yield Figure(f"Slurm commands in {WATCHED_SECONDS} s, idle", str(idle), "", "0", not idle)

        for number in range(MANY):
            shell.submit(f"job{number}", "sleep 900", **WAITS)
        until(lambda: len(slurm.queue()) == MANY)
        time.sleep(WATCHED_SECONDS)  # New jobs are looked at more often.
        busy = commands_in_a_while(commands)
        what = f"Slurm commands in {WATCHED_SECONDS} s, with {MANY} jobs"
        kinds = ", ".join(f"{busy.count(name)} {name}" for name in sorted(set(busy)))
        yield Figure(what, kinds, "", "<= 4 squeue", busy.count("squeue") <= 4)
