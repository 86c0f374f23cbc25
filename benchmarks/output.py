"""One job that prints as fast as it can."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figures import Figure, ms, seconds
from benchmarks.local import new_shell
from benchmarks.usage import peak_bytes_of
from moorage.model.hardware import MIB

MB = 10**6


def printing_seconds(shell, megabytes):
    """From the submission until the run is done, which is when its output is durable."""
    name, start = f"print-{megabytes}", time.perf_counter()
    shell.submit(name, f"yes 'step 1200/4000 loss 1.2345 lr 3.0e-04' | head -c {megabytes * MB}")
    (job,) = shell.finished(name)["jobs"]
    took = time.perf_counter() - start
    log = shell.home.data / "logs" / f"{job['job_submissions'][-1]['id']}.log"
    assert log.stat().st_size == megabytes * MB
    return took


def ps_seconds(shell):
    return seconds(lambda: shell.ok("ps"))


def measure():
    with new_shell() as shell:
        pid = shell.start_server().home.find_server().pid
        small, small_bytes = printing_seconds(shell, 100), peak_bytes_of(pid)
        large, large_bytes = printing_seconds(shell, 1000), peak_bytes_of(pid)
        calm, busy = [ps_seconds(shell) for _ in range(9)], []
        with ThreadPoolExecutor() as threads:
            printing = threads.submit(printing_seconds, shell, 1000)
            while not printing.done():
                busy.append(ps_seconds(shell))
            printing.result()
    rate = 1000 / large
    yield Figure("1 GB into the store", f"{rate:.0f} MB/s", "", ">= 100 MB/s", rate >= 100)
    yield Figure("10x the output: time", f"{large / small:.1f}x", "", "<= 10x", large <= 10 * small)
    ours, beside = f"{large_bytes / MIB:.0f} MiB", f"after 100 MB {small_bytes / MIB:.0f} MiB"
    yield Figure("Peak memory after 1 GB", ours, beside, "flat", large_bytes < 1.1 * small_bytes)
    calm, busy = statistics.median(calm), statistics.median(busy)
    yield Figure("ps meanwhile", ms(busy), f"otherwise {ms(calm)}", "<= 1.25x", busy <= 1.25 * calm)
