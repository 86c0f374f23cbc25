"""How jobs end, and what survives whose death."""

import asyncio
import contextlib
import resource
import signal
import socket
import sys

import psutil
import pytest

from moorage.backends.executor import Checkout, Ending, Unreachable
from moorage.model.hardware import MIB
from tests.backends.launches import (
    BURN,
    IDLE,
    PATIENCE_SECONDS,
    Story,
    first_fact,
    never_ran,
    output_until,
    run,
    script,
    story_of,
)

# Each prints its pid once it has got away. `head` waits for all four.
ESCAPES = """
announce='echo $$; exec sleep 300'
{
    setsid sh -c "$announce" &
    (sh -c "$announce" &) &
    env -i /bin/sh -c "$announce" &
    (setsid env -i /bin/sh -c "trap '' TERM; $announce" &) &
} | head -n 4
echo $PPID escaped
"""
LOST = "The job's supervisor was killed, or the host restarted."


async def start_escapes(executor, then=IDLE):
    """The job's output so far, the processes that got away, and its supervisor."""
    await executor.start(script(ESCAPES + then))
    output = await output_until(executor, b"escaped\n")
    *escapees, supervisor = (psutil.Process(int(pid)) for pid in output.split()[:-1])
    assert len(escapees) == 4
    return output, escapees, supervisor


def survivors(processes):
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def agent_of(state_folder):
    (agent,) = (each for each in psutil.Process().children() if str(state_folder) in each.cmdline())
    return agent


async def test_a_stop_ends_every_descendant(executor):
    output, escapees, _ = await start_escapes(executor)
    await executor.stop("job", 1)
    assert await story_of(executor) == Story(output, Ending.STOPPED, 143)
    assert survivors(escapees) == []


async def test_an_exit_ends_every_descendant(executor):
    story = await run(executor, script(ESCAPES))
    assert story == Story(story.output)
    assert [psutil.pid_exists(int(pid)) for pid in story.output.split()[:4]] == [False] * 4


async def test_a_stop_asks_descendants_too(executor):
    child = f"trap 'echo saved; exit' TERM; echo hello; {IDLE}"
    await executor.start(script('setsid sh -c "$CHILD" & wait', env={"CHILD": child}))
    await output_until(executor, b"hello\n")
    await executor.stop("job", None)
    assert await story_of(executor) == Story(b"hello\nsaved\n", Ending.STOPPED, 143)


async def test_a_job_that_signals_its_own_group_spares_the_supervisor(executor):
    assert await run(executor, script("kill -9 0")) == Story(exit_status=137)


async def test_a_job_outlives_a_killed_agent(connect, state_folder):
    async with connect() as executor:
        output, escapees, _ = await start_escapes(executor)
        following = asyncio.create_task(story_of(executor))
        agent_of(state_folder).kill()
        with pytest.raises(Unreachable, match=r"^The agent on this machine went away\.$"):
            await following
        assert str(await executor.wait_broken()) == "The agent on this machine went away."
    async with connect() as executor:
        assert survivors(escapees) == escapees
        await executor.stop("job", 0)
        assert await story_of(executor) == Story(output, Ending.STOPPED, 137)


NOTICES = {
    "follow": story_of,
    "stop": lambda executor: executor.stop("job", None),
    "forget": lambda executor: executor.forget("job"),
}


@pytest.mark.parametrize("notice", NOTICES.values(), ids=list(NOTICES))
async def test_what_a_killed_supervisor_leaves_is_ended_by(executor, notice):
    _, escapees, supervisor = await start_escapes(executor)
    await executor.start(script(f"echo hello; {IDLE}", "other"))
    await output_until(executor, b"hello\n", "other")
    supervisor.kill()
    async with asyncio.timeout(PATIENCE_SECONDS):
        while survivors([supervisor]):
            await asyncio.sleep(0.005)
    await notice(executor)
    assert survivors(escapees) == []
    await executor.stop("other", None)
    assert await story_of(executor, "other") == Story(b"hello\n", Ending.STOPPED, 143)


async def test_a_job_whose_supervisor_is_killed_is_lost_with_its_output_kept(executor):
    output, _, supervisor = await start_escapes(executor)
    following = asyncio.create_task(story_of(executor))
    supervisor.kill()
    assert await following == Story(output, Ending.LOST, None, LOST)


async def test_a_supervisor_that_is_too_busy_to_answer_is_waited_for(executor):
    await executor.start(script(f"echo $PPID .; {IDLE}"))
    output = await output_until(executor, b".\n")
    supervisor = psutil.Process(int(output.split()[0]))
    supervisor.suspend()
    try:
        followers = [
            asyncio.create_task(story_of(executor, offset=len(output))) for _ in range(200)
        ]
        # Requests are taken in order, so by the second answer the backlog has overflowed.
        await executor.list_attempts()
        await executor.list_attempts()
    finally:
        supervisor.resume()
    await executor.stop("job", None)
    assert await asyncio.gather(*followers) == [Story(b"", Ending.STOPPED, 143)] * 200


async def test_a_job_that_is_killed_at_the_gate_fails_without_a_release(executor, state_folder):
    await executor.start(script("echo ran", gated=True))
    await first_fact(executor)
    for supervisor in agent_of(state_folder).children():
        with contextlib.suppress(psutil.NoSuchProcess):  # The sweep is a child too.
            for setup in supervisor.children():
                setup.kill()
    message = "The job's setup was killed by something else on the host."
    assert await story_of(executor) == never_ran(Ending.SETUP_FAILED, message, ("Ready", "Ended"))


async def test_a_stop_ends_a_clone_and_removes_its_key(executor, state_folder):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        silent_server.settimeout(PATIENCE_SECONDS)
        url = f"git://127.0.0.1:{silent_server.getsockname()[1]}/repo"
        await executor.start(script("true", checkout=Checkout(".", url, private_key="secret")))
        with silent_server.accept()[0]:
            assert [key.stat().st_mode & 0o777 for key in state_folder.rglob("key")] == [0o600]
            await executor.stop("job", None)
            assert await story_of(executor) == never_ran(Ending.STOPPED)
    assert list(state_folder.rglob("key")) == []


async def test_a_job_whose_output_cannot_be_saved_is_ended(executor):
    await executor.start(script(f"trap 'exec yes' USR1; printf '%7d %7d\\n' $$ $PPID; {IDLE}"))
    output = await output_until(executor, b"\n")
    job, supervisor = (psutil.Process(int(pid)) for pid in output.split())
    supervisor.rlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
    job.send_signal(signal.SIGUSR1)
    message = "The host could not save the job's output: File too large."
    saved = (output + b"y\n" * 5000)[:10_000]
    assert await story_of(executor) == Story(saved, Ending.LOST, None, message)


async def test_a_running_attempt_is_not_forgotten(executor):
    await executor.start(script(IDLE))
    await executor.forget("job")
    assert await executor.list_attempts() == {"job"}


FORKS_WITH_BALLAST = f"""
import os, signal
ballast = b"x" * {40 * MIB}
if os.fork() and os.fork():
    print("hello")
signal.pause()
"""


async def test_a_measurement_counts_ended_children_and_shared_memory_once(executor):
    env = {"BURN": BURN, "PYTHON": sys.executable, "CODE": FORKS_WITH_BALLAST}
    await executor.start(script('sh -c "$BURN"; "$PYTHON" -c "$CODE"', env=env))
    await executor.start(script("true", "waiting", gated=True))
    await run(executor, script("true", "ended"))
    await output_until(executor, b"hello")
    attempts = (await executor.measure()).attempts
    assert list(attempts) == ["job"]
    assert attempts["job"].cpu_seconds >= 0.2
    assert 40 * MIB <= attempts["job"].memory_bytes < 80 * MIB
