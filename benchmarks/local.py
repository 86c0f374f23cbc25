"""The embedded server and the local fleet."""

import statistics
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.figures import Figure, first_output_seconds, medians, ms, seconds
from benchmarks.peer_server import offline
from benchmarks.usage import idle_use
from tests.support.peer import PEER, peer_environment
from tests.support.shell import Shell, read_until

MIB = 1024**2


@contextmanager
def new_shell():
    with tempfile.TemporaryDirectory() as folder, closing(Shell(Path(folder))) as shell:
        yield shell


def first_apply_seconds():
    with new_shell() as moorage:
        file = moorage.task("first", "echo output")
        return seconds(
            lambda: read_until(moorage.spawn("apply", "-y", "-f", file).stdout, b"output")
        )


def measure():
    peer = offline("alone")
    (first,) = medians(3, first_apply_seconds)
    yield Figure(
        "First apply to output, server start included",
        ms(first),
        f"dstack's server starts in {ms(peer['start_seconds'])}",
        "less",
        first < peer["start_seconds"],
    )
    with new_shell() as moorage:
        yield _submission(moorage.start_server())
        yield _ps(moorage, peer["ps_seconds"])
        memory, cpu = idle_use(moorage.home.find_server().pid)
        beside = f"dstack {peer['memory_bytes'] / MIB:.0f} MiB"
        ours = f"{memory / MIB:.0f} MiB"
        yield Figure("Idle memory, agent included", ours, beside, "< 120 MiB", memory < 120 * MIB)
        beside = f"dstack {peer['cpu_share']:.2%}"
        yield Figure("Idle CPU", f"{cpu:.2%}", beside, "< 0.5%", cpu < 0.005)


def _submission(moorage):
    task = {"type": "task", "commands": ["echo output"]}
    samples = [first_output_seconds(moorage.api, task) for _ in range(100)]
    median, slow = statistics.median(samples), statistics.quantiles(samples, n=20)[-1]
    ours = f"{ms(median)} (95%: {ms(slow)})"
    return Figure("REST submission to first output byte", ours, "", "< 50 ms", median < 0.05)


def _ps(moorage, against_its_own_server):
    home = moorage.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())
    ours, against_ours = medians(
        9,
        lambda: seconds(lambda: moorage.ok("ps")),
        lambda: seconds(lambda: moorage.ok("ps", command=PEER / "dstack", env=env)),
    )
    theirs = min(against_ours, against_its_own_server)
    beside = f"dstack {ms(theirs)}: {theirs / ours:.1f}x"
    return Figure("ps", ms(ours), beside, ">= 8x", theirs >= 8 * ours)
