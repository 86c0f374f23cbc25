"""300 jobs that do nothing, on this machine and on the lab's Slurm, which has the same cores."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from benchmarks.crowd import CLIENTS
from benchmarks.figures import Figure, medians, seconds
from benchmarks.local import new_shell
from tests.lab.slurm import open_slurm

JOBS = 300
_ON_SLURM = f"""
for n in $(seq {JOBS}); do sbatch --quiet --output=/dev/null --wrap=true; done
while [ -n "$(squeue --noheader --me)" ]; do sleep 0.2; done
"""


def ours_seconds(shell):
    plan = {"run_spec": {"configuration": {"type": "task", "commands": ["true"]}}}
    plans = [plan | {"current_resource": None}] * JOBS

    def work():
        with ThreadPoolExecutor(CLIENTS) as clients:
            submitted = clients.map(shell.api.apply_plan, plans)
            names = [run["run_spec"]["run_name"] for run in submitted]
        for name in reversed(names[-2 * CLIENTS :]):
            shell.finished(name)

    took = seconds(work)
    assert [run["status"] for run in shell.api.list_runs(limit=JOBS)] == ["done"] * JOBS
    return took


def slurm_seconds(slurm):
    ssh = ["ssh", "-F", slurm.folder / "ssh_config", "lab@labs1", "sh", "-e"]
    return seconds(lambda: subprocess.run(ssh, input=_ON_SLURM, text=True, check=True))


def measure():
    with open_slurm() as slurm, new_shell() as shell:
        shell.start_server()
        ours, theirs = medians(3, lambda: ours_seconds(shell), lambda: slurm_seconds(slurm))
    beside = f"Slurm {theirs:.1f} s: {theirs / ours:.1f}x"
    what = f"{JOBS} trivial jobs, first submitted to all done"
    yield Figure(what, f"{ours:.1f} s", beside, ">= 3x", theirs >= 3 * ours)
