"""What every Executor promises. Jobs here share no files with the tests, and need only `sh`.

The simulated machine has no shell, files or Git, so it is spared the tests `for_real`. What a
cluster can't promise is marked `not_on_kubernetes`, with the reason. An SSH host has the same agent
as this machine, so it repeats only what depends on the connection. `test_container_contract.py`
runs the rest over SSH.
"""

import asyncio
import hashlib
import random
import tarfile
from dataclasses import replace
from datetime import UTC

import pytest

from moorage.backends.executor import (
    Archive,
    Checkout,
    Ended,
    Ending,
    Launch,
    Output,
    Ready,
    Started,
    Unreachable,
)
from tests.backends.launches import (
    IDLE,
    PATIENCE_SECONDS,
    Story,
    commit,
    create_repo,
    entry,
    first_fact,
    follow_to_end,
    git,
    never_ran,
    output_until,
    pack,
    run,
    script,
    story_of,
)

POLITE = f"trap 'echo bye; exit 3' TERM; echo hello; {IDLE}"
STUBBORN = f"trap 'echo no' TERM; echo hello; {IDLE}"
DEAF = f"trap '' TERM; echo hello; {IDLE}"
FAR_PAST_THE_END = 2**62


def on(*backends):
    return pytest.mark.parametrize("connect", backends, indirect=True)


for_real = on("local", "kubernetes", "batch")
over_ssh_too = on("local", "ssh", "simulated", "kubernetes", "batch")


def not_on_kubernetes(_reason, *others):
    return on("local", "batch", *others)


needs_tombstones = not_on_kubernetes(
    "nothing may stay in a cluster, not even a tombstone", "simulated"
)


def digest_line(content):
    return f"{hashlib.sha256(content).hexdigest()}  -\n".encode()


def unworded(story):
    """Each backend has its own words for a failure, but must have some."""
    assert story.message
    return replace(story, message=None)


@on("local", "ssh", "simulated")
async def test_describes_the_hardware_while_connected(connect):
    """A cluster is not one machine."""
    async with connect() as executor:
        hardware = await executor.describe()
    assert min(hardware.cpus, hardware.memory_bytes, hardware.disk_bytes) > 0
    with pytest.raises(Unreachable):
        await executor.describe()


COMMANDS = {
    "succeeds in silence": ("true", Story()),
    "exits 7": ("echo oops; exit 7", Story(b"oops\n", exit_status=7)),
}


@pytest.mark.parametrize(("text", "expected"), COMMANDS.values(), ids=list(COMMANDS))
async def test_a_command_that(executor, text, expected):
    assert await run(executor, script(text)) == expected


PROCESSES = {
    "is killed by signal 9": ("kill -9 $$", Story(exit_status=137)),
    "writes to both streams": ("echo 1; echo 2 >&2; echo 3", Story(b"1\n2\n3\n")),
    "prints what is not text": (r"printf '\377\376\000\n\r'", Story(b"\xff\xfe\x00\n\r")),
    "finds its input empty": ("cat", Story()),
    "leaves a child behind": ("sleep 300 & echo done", Story(b"done\n")),
}


@for_real
@pytest.mark.parametrize(("text", "expected"), PROCESSES.values(), ids=list(PROCESSES))
async def test_a_process_that(executor, text, expected):
    assert await run(executor, script(text)) == expected


@not_on_kubernetes("containerd turns CR LF into LF")
async def test_line_endings_are_kept(executor):
    assert await run(executor, script(r"printf '1\r\n2\n'")) == Story(b"1\r\n2\n")


@not_on_kubernetes("containerd drops what it has not logged soon after the exit", "ssh")
async def test_a_flood_of_output_arrives_whole(executor):
    expected = b"".join(b"%d\n" % (n + 1) for n in range(300000))
    assert await run(executor, script("seq 300000")) == Story(expected)


async def test_facts_come_in_order(executor):
    await executor.start(script("echo hello"))
    started, *output, ended = await follow_to_end(executor)
    assert [type(started), {*map(type, output)}, type(ended)] == [Started, {Output}, Ended]
    assert started.at.astimezone(UTC) <= ended.at


@for_real
async def test_the_start_names_the_working_directory(executor):
    await executor.start(script('printf %s "$(pwd -P)"', working_dir="inner"))
    started, *output, _ = await follow_to_end(executor)
    assert b"".join(each.data for each in output).decode() == started.working_dir
    assert started.working_dir.endswith("/inner")


@for_real
async def test_variables_and_arguments_arrive_unchanged(executor):
    values = ["a  b ", "a=b=c", '"it\'s"', "$HOME $(HOME)", "`echo ran`", "1\n2\\n", "é☃", ""]
    env = {f"V{number}": value for number, value in enumerate(values)}
    text = "printf '%s\\0' " + " ".join(f'"${{{name}?}}"' for name in env) + ' "$@"'
    launch = Launch("job", ("/bin/sh", "-c", text, "sh", *values), env)
    assert await run(executor, launch) == Story("".join(f"{v}\0" for v in values * 2).encode())


@for_real
async def test_a_command_that_cannot_run_fails_its_setup(executor):
    story = await run(executor, Launch("job", ("/no/such/program",)))
    assert unworded(story) == never_ran(Ending.SETUP_FAILED)


async def test_attempts_run_side_by_side(executor):
    stories = await asyncio.gather(*(run(executor, script(f"echo {n}", f"j{n}")) for n in range(8)))
    assert stories == [Story(b"%d\n" % n) for n in range(8)]


async def test_an_id_starts_once(connect):
    async with connect() as first, connect() as second:
        await asyncio.gather(first.start(script(POLITE)), second.start(script(POLITE)))
        await first.start(script("echo while it runs"))
        await output_until(first, b"hello\n")
        await first.stop("job", None)
        expected = Story(b"hello\nbye\n", Ending.STOPPED, 3)
        assert await story_of(first) == expected
        assert await run(second, script("echo after it ended")) == expected
        assert await second.list_attempts() == {"job"}


@over_ssh_too
async def test_a_job_outlives_its_connection_and_resumes_from_an_offset(connect):
    async with connect() as executor:
        await executor.start(script(POLITE))
        await output_until(executor, b"hello\n")
    async with connect() as executor:
        assert await executor.list_attempts() == {"job"}
        await executor.stop("job", None)
    async with connect() as executor:
        outputs = {0: b"hello\nbye\n", 4: b"o\nbye\n", 10: b"", 11: b"", FAR_PAST_THE_END: b""}
        assert {offset: await story_of(executor, offset=offset) for offset in outputs} == {
            offset: Story(output, Ending.STOPPED, 3) for offset, output in outputs.items()
        }


async def test_an_offset_far_past_the_end_awaits_the_ending(executor):
    await executor.start(script(POLITE))
    facts = executor.follow("job", FAR_PAST_THE_END)
    async with asyncio.timeout(PATIENCE_SECONDS):
        assert isinstance(await anext(facts), Started)
        following = asyncio.ensure_future(anext(facts))
        await output_until(executor, b"hello\n")
        await executor.stop("job", None)
        ended = await following
    assert ended == Ended(ended.at, Ending.STOPPED, 3)


async def test_a_follower_that_gives_up_disturbs_nobody(executor):
    await executor.start(script(POLITE))
    quitter, stayer = (asyncio.create_task(story_of(executor)) for _ in range(2))
    await output_until(executor, b"hello\n")
    quitter.cancel()
    await executor.stop("job", None)
    assert await stayer == Story(b"hello\nbye\n", Ending.STOPPED, 3)


async def test_a_gate_holds_the_command_until_its_release(connect):
    async with connect() as executor:
        await executor.start(script("echo ran", gated=True))
        assert await first_fact(executor) == Ready()
    async with connect() as executor:
        expected = Story(b"ran\n", facts=("Ready", "Started", "Ended"))
        await executor.release("job")
        await executor.release("job")
        assert await story_of(executor) == expected
        await executor.release("job")
        assert await story_of(executor) == expected


async def test_a_stop_at_the_gate_runs_nothing(executor):
    await executor.start(script("echo ran", gated=True))
    await first_fact(executor)
    await executor.stop("job", None)
    await executor.release("job")
    assert await story_of(executor) == never_ran(Ending.STOPPED, facts=("Ready", "Ended"))


STOPS = {
    "lets a job end by itself": (POLITE, [300], Story(b"hello\nbye\n", Ending.STOPPED, 3)),
    "without grace kills": (DEAF, [0], Story(b"hello\n", Ending.STOPPED, 137)),
    "kills at the earliest deadline": (
        DEAF,
        [300, 1, None, 300],
        Story(b"hello\n", Ending.STOPPED, 137),
    ),
}


@pytest.mark.parametrize(("text", "graces", "expected"), STOPS.values(), ids=list(STOPS))
async def test_a_stop(executor, text, graces, expected):
    await executor.start(script(text))
    await output_until(executor, b"hello\n")
    for grace_seconds in graces:
        await executor.stop("job", grace_seconds)
    assert await story_of(executor) == expected


async def test_an_abort_overtakes_a_grace_and_a_repeated_stop_asks_once(executor):
    await executor.start(script(STUBBORN))
    await output_until(executor, b"hello\n")
    await executor.stop("job", None)
    await output_until(executor, b"no\n")
    await executor.stop("job", None)
    await executor.stop("job", 0)
    assert await story_of(executor) == Story(b"hello\nno\n", Ending.STOPPED, 137)


async def test_a_stop_after_the_end_changes_nothing(executor):
    await run(executor, script("exit 7"))
    await executor.stop("job", 0)
    assert await story_of(executor) == Story(exit_status=7)


async def test_max_duration_asks_then_kills(executor):
    launches = {
        "asked": script("exec sleep 300", "asked", max_duration_seconds=1),
        "killed": script(
            "exec sleep 300", "killed", max_duration_seconds=1, stop_duration_seconds=0
        ),
        "in-time": script("true", "in-time", max_duration_seconds=300),
    }
    for launch in launches.values():
        await executor.start(launch)
    assert {name: await story_of(executor, name) for name in launches} == {
        "asked": Story(ending=Ending.TIMED_OUT, exit_status=143),
        "killed": Story(ending=Ending.TIMED_OUT, exit_status=137),
        "in-time": Story(),
    }


async def test_an_unknown_attempt_is_lost(executor):
    await executor.release("job")
    assert unworded(await story_of(executor)) == never_ran(Ending.LOST)


@needs_tombstones
async def test_a_stop_that_comes_first_leaves_a_tombstone(connect):
    async with connect() as executor:
        await executor.stop("job", None)
        await executor.stop("job", None)
    async with connect() as executor:
        assert unworded(await run(executor, script("echo ran"))) == never_ran(Ending.LOST)
        assert await executor.list_attempts() == set()


@needs_tombstones
async def test_forgetting_leaves_only_a_tombstone(connect):
    async with connect() as executor:
        await run(executor, script("echo first"))
        await run(executor, script("echo kept", "other"))
        assert await executor.list_attempts() == {"job", "other"}
        await executor.forget("job")
    async with connect() as executor:
        await executor.forget("job")
        assert unworded(await run(executor, script("echo again"))) == never_ran(Ending.LOST)
        assert await executor.list_attempts() == {"other"}


@over_ssh_too
async def test_every_call_on_a_closed_connection_is_unreachable(connect):
    async with connect() as executor:
        pass
    outcomes = await asyncio.gather(
        executor.list_attempts(),
        executor.start(script("true")),
        executor.release("job"),
        executor.stop("job", 0),
        executor.forget("job"),
        story_of(executor),
        executor.wait_broken(),
        return_exceptions=True,
    )
    assert [type(outcome) for outcome in outcomes] == [Unreachable] * 7


@on("local", "ssh", "kubernetes", "batch")
async def test_archives_appear_at_their_destinations(executor, tmp_path):
    weights = random.Random(0).randbytes(700_000)
    tars = {
        "folder": pack(
            entry("src", kind=tarfile.DIRTYPE, mode=0o755),
            entry("src/deep/run", b"#!/bin/sh\necho ran\n", mode=0o755),
            entry("src/link", kind=tarfile.SYMTYPE, target="deep/run"),
        ),
        "file": pack(entry("model.bin", weights)),
        "loose": pack(entry("a", b"A\n"), entry("b/c", b"C\n")),
    }
    for name, tar in tars.items():
        (tmp_path / name).write_bytes(tar)
    archives = (
        Archive(tmp_path / "loose", ".", loose=True),
        Archive(tmp_path / "folder", "code"),
        Archive(tmp_path / "file", "data/weights"),
    )
    text = "code/link; cat a b/c; sha256sum <data/weights"
    launch = script(text, working_dir="inner", archives=archives)
    assert await run(executor, launch) == Story(b"ran\nA\nC\n" + digest_line(weights))


@for_real
async def test_an_archive_that_is_not_one_fails_the_setup(executor, tmp_path):
    (tmp_path / "tar").write_bytes(b"not a tar")
    story = await run(executor, script("true", archives=(Archive(tmp_path / "tar", "x"),)))
    assert unworded(story) == never_ran(Ending.SETUP_FAILED)


@for_real
async def test_an_archive_writes_nothing_outside_its_destination(executor, tmp_path):
    way_out = entry("x/\udcff", kind=tarfile.SYMTYPE, target="..")
    (tmp_path / "tar").write_bytes(pack(way_out, entry("x/\udcff/escaped")))
    story = await run(executor, script("true", archives=(Archive(tmp_path / "tar", "x"),)))
    message = 'files: "x/?/escaped" leads outside its destination.'
    assert story == never_ran(Ending.SETUP_FAILED, message)


@for_real
async def test_a_checkout_without_a_remote_comes_whole_from_its_patch(executor, tmp_path):
    files = {"model.bin": random.Random(0).randbytes(48_000), "docs/café": b"caf\xe9 \r\n"}
    repo = create_repo(tmp_path / "repo")
    nothing = commit(repo, {})
    commit(repo, files)
    (tmp_path / "patch").write_bytes(git(repo, "diff", "--binary", nothing))
    checkout = Checkout("code", url=None, patch=tmp_path / "patch")
    launch = script("cat code/model.bin code/docs/café | sha256sum", checkout=checkout)
    assert await run(executor, launch) == Story(digest_line(b"".join(files.values())))
