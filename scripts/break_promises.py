"""Breaks the code on purpose, once for each promise, to show that the simulation notices.

Each fault is made in a copy of the source. Exits with 1 if one goes unnoticed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SEEDS = 100

FAULTS = {
    "whole or nothing": (
        "model/gang.py",
        "    if not all(each.is_ready for each in gang):\n        return False\n",
        "",
    ),
    "nothing is booked twice": ("model/shape.py", "kind.numbers.index(block)", "0"),
    "one fact, one place": (
        "server/views/fleets.py",
        '"busy_blocks": len(host.holders)',
        '"busy_blocks": len(set(host.holders.values()))',
    ),
    "the plan is the decision": (
        "control/plan.py",
        "outlook.of(ticket) if holdup else None,",
        "outlook.of(ticket) if holdup and run.waits_for_room else None,",
    ),
    "nothing is withheld": (
        "control/cycle.py",
        "in cycle.placed.items():",
        "in list(cycle.placed.items())[:1]:",
    ),
    "a crash loses and repeats nothing": (
        "control/driver.py",
        "follow(self._id, log.received)",
        "follow(self._id, 0)",
    ),
    "nothing leaks": (
        "control/links.py",
        "        found |= set(current.lost_attempts)",
        "        found = frozenset()",
    ),
    "no silent waiting": ("control/why.py", "(*explanation.details, line, *estimate)", "(line,)"),
    "an update leaves no gap": ("control/driver.py", "        await self._drain()\n", ""),
    "no run is starved": ("placement/cycle.py", "if reservation.keeps_room:", "if False:"),
    "backfill delays nothing": (
        "placement/cycle.py",
        "if seconds < r.window(",
        "if seconds / 9 < r.window(",
    ),
    "no quota is passed": ("placement/shares.py", "awaited + gpus > most", "awaited > most"),
    "no victim could be spared": (
        "placement/preemption.py",
        "candidates.spare(victims, suffice)",
        "candidates.jobs",
    ),
}

SEARCH = """
import logging, sys
from tests.simulation.contention import Contention
from tests.simulation.scenario import Broken, Scenario, play
logging.disable()
for seed in range(int(sys.argv[1])):
    try:
        for kind in (Contention, Scenario):
            play(seed, kind)
    except Broken as broken:
        if str(broken).startswith(sys.argv[2]):
            print(f"seed {seed}, {broken}"[:160])
            break
"""


def noticed(promise: str, file: str, right: str, wrong: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT / "src" / "moorage", Path(folder, "moorage"))
        source = (copy / file).read_text()
        assert source.count(right) == 1, f"{file} has changed: choose another fault"
        (copy / file).write_text(source.replace(right, wrong))
        env = {**os.environ, "PYTHONPATH": folder}
        command = [sys.executable, "-c", SEARCH, str(SEEDS), promise]
        return subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip()


if __name__ == "__main__":
    missed = False
    for promise, fault in FAULTS.items():
        found = noticed(promise, *fault)
        print(found or f"UNNOTICED in {SEEDS} seeds: {promise}", flush=True)
        missed |= not found
    sys.exit(missed)
