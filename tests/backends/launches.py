"""Builds launches, and boils their facts down to values that a test can compare."""

import asyncio
import io
import os
import subprocess
import tarfile
from dataclasses import dataclass

from moorage.backends.executor import Ended, Ending, Launch, Output, Pulling

PATIENCE_SECONDS = 30

# Short naps, because a shell runs its traps between commands and can lose a signal as it forks.
IDLE = "while :; do sleep 0.1; done 2>/dev/null"
# Spins until the shell has used 0.2s of CPU time.
BURN = "while [ $(cut -d' ' -f14 /proc/$$/stat) -lt 20 ]; do for i in $(seq 9999); do :; done; done"


@dataclass(frozen=True)
class Story:
    """All the facts of an attempt. `facts` names those that are neither output nor progress."""

    output: bytes = b""
    ending: Ending = Ending.EXITED
    exit_status: int | None = 0
    message: str | None = None
    facts: tuple[str, ...] = ("Started", "Ended")


def never_ran(ending, message=None, facts=("Ended",)):
    return Story(ending=ending, exit_status=None, message=message, facts=facts)


def script(text, attempt_id="job", **fields):
    return Launch(attempt_id, ("/bin/sh", "-c", text), **fields)


async def follow_to_end(executor, attempt_id="job", offset=0):
    async with asyncio.timeout(PATIENCE_SECONDS):
        return [fact async for fact in executor.follow(attempt_id, offset)]


async def story_of(executor, attempt_id="job", offset=0):
    facts = await follow_to_end(executor, attempt_id, offset)
    ended = facts[-1]
    assert isinstance(ended, Ended)
    return Story(
        output=b"".join(fact.data for fact in facts if isinstance(fact, Output)),
        ending=ended.ending,
        exit_status=ended.exit_status,
        message=ended.message,
        facts=tuple(
            type(fact).__name__ for fact in facts if not isinstance(fact, Output | Pulling)
        ),
    )


async def run(executor, launch):
    await executor.start(launch)
    return await story_of(executor, launch.attempt_id)


async def first_fact(executor, attempt_id="job"):
    async with asyncio.timeout(PATIENCE_SECONDS):
        facts = executor.follow(attempt_id, 0)
        return await anext(fact async for fact in facts if not isinstance(fact, Pulling))


async def output_until(executor, marker, attempt_id="job"):
    """Wait for `marker` to be printed, and return all the output so far."""
    output = b""
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for fact in executor.follow(attempt_id, 0):
            output += fact.data if isinstance(fact, Output) else b""
            if marker in output:
                return output
    raise AssertionError(f"{attempt_id} ended as {fact} without printing {marker}: {output}")


async def end_all(executor):
    async def end(attempt_id):
        await executor.stop(attempt_id, 0)
        await follow_to_end(executor, attempt_id, 2**62)

    await asyncio.gather(*map(end, await executor.list_attempts()))


def entry(name, content=b"", *, kind=tarfile.REGTYPE, target="", mode=0o644):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode, member.size = kind, target, mode, len(content)
    return member, content


def pack(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for member, content in entries:
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def git(work_tree, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    author = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    return subprocess.check_output(["git", *author, *arguments], cwd=work_tree, env=env)


def create_repo(work_tree):
    work_tree.mkdir()
    git(work_tree, "init", "--quiet", "--initial-branch=main")
    return work_tree


def commit(work_tree, files):
    for name, content in files.items():
        (work_tree / name).parent.mkdir(parents=True, exist_ok=True)
        (work_tree / name).write_bytes(content)
    git(work_tree, "add", "--all")
    git(work_tree, "commit", "--quiet", "--allow-empty", "--message=Change")
    return git(work_tree, "rev-parse", "HEAD").decode().strip()
