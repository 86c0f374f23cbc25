"""What every real executor promises of commands inside an attempt, and of streams from there.

They run on uvloop, as the server does. Pods and containers are slow to start, so all the cases
share one attempt, side by side.
"""

import asyncio
import contextlib
import random
from pathlib import Path
from typing import NamedTuple

import pytest
import uvloop

from moorage.backends.exec import ExecRefused, Invocation, Terminal
from moorage.backends.executor import Container, Ending, Launch, Ready, Unreachable
from tests.backends.hosts.engines import assemble, open_host
from tests.backends.launches import (
    IDLE,
    PATIENCE_SECONDS,
    end_all,
    first_fact,
    output_until,
    script,
    story_of,
)
from tests.backends.places import BOUND_BYTES, MIB, holdings, on, until
from tests.backends.serving import calling, name_at, replica, unused_port

CONTENT = random.Random(0).randbytes(3 * MIB)
TERMINAL = Terminal("vt220", 100, 30)
ODD_TEXT = "é \\n $HOME 'a' \"b\" \x03\x04\r" * 300 + "\n"


class Outcome(NamedTuple):
    output: bytes = b""
    errors: bytes = b""
    status: int = 0


def sh(text, *arguments, **fields):
    return Invocation(("/bin/sh", "-c", text, "sh", *arguments), **fields)


async def finish(process):
    chunks = [chunk async for chunk in process.output()]
    streams = (b"".join(c.data for c in chunks if c.is_error == kind) for kind in (False, True))
    return Outcome(*streams, await process.wait())


async def outcome_of(executor, invocation, given=b"", attempt_id="job"):
    async with executor.exec(attempt_id, invocation) as process:
        finishing = asyncio.create_task(finish(process))
        await process.write(given)
        await process.close_input()
        return await finishing


async def read_until(process, marker):
    said = b""
    async for chunk in process.output():
        said += chunk.data
        if marker in said:
            return said
    raise AssertionError(f"It ended without printing {marker}: {said}")


async def until_true(executor, condition):
    assert await outcome_of(executor, sh(f"until {condition}; do sleep 0.05; done")) == Outcome()


async def refusal_of(executor, invocation, attempt_id="job"):
    with pytest.raises(ExecRefused) as raised:
        await outcome_of(executor, invocation, attempt_id=attempt_id)
    return str(raised.value)


async def it_has_the_jobs_setting(executor, place):
    own = (await output_until(executor, b"\n")).removeprefix(b"up ")
    text = 'echo "$(id -u) $PWD $DSTACK_WORKING_DIR $SECRET $NVIDIA_VISIBLE_DEVICES"'
    assert await outcome_of(executor, sh(text)) == Outcome(own)
    listed = await outcome_of(executor, Invocation(("env",), {"SECRET": "new", "c.d": "e"}))
    lines = listed.output.splitlines()
    assert {b"a.b=odd", b"c.d=e", b"SECRET=new"} <= set(lines)
    assert [line for line in lines if line.lower().startswith(b"moorage")] == []


async def texts_and_streams_are_exact(executor, place):
    text = 'cat; printf "%s|" "$@" "$TEXT" >&2; exit 7'
    invocation = sh(text, "", "$(a) b;&+", env={"TEXT": ODD_TEXT})
    errors = f"|$(a) b;&+|{ODD_TEXT}|".encode()
    assert await outcome_of(executor, invocation, CONTENT) == Outcome(CONTENT, errors, 7)


async def input_outlasts_the_output(executor, place):
    text = "exec >copy 2>&1; exec cat"
    assert await outcome_of(executor, sh(text), CONTENT) == Outcome()
    assert await outcome_of(executor, Invocation(("cat", "copy"))) == Outcome(CONTENT)


async def statuses_are_a_shells(executor, place):
    missing = await outcome_of(executor, Invocation(("no-such-program",)))
    assert (missing.output, b"no-such-program" in missing.errors, missing.status) == (b"", 1, 127)
    assert await outcome_of(executor, sh("kill -KILL $$")) == Outcome(status=137)


async def unread_input_is_dropped(executor, place):
    """Its end races the exit, hence the crowd."""
    outcomes = (outcome_of(executor, sh("echo bye; exit 3"), CONTENT) for _ in range(8))
    assert await asyncio.gather(*outcomes) == [Outcome(b"bye\n", b"", 3)] * 8


async def open_input_delays_no_exit(executor, place):
    async with executor.exec("job", sh("printf 'a\\036' >&2; exit 3")) as process:
        assert await finish(process) == Outcome(b"", b"a\x1e", 3)


async def a_late_reader_misses_nothing(executor, place):
    """Nor does it hold up the exits of others. Some of these end with every buffer full."""
    sizes = [2 * MIB, 4 * MIB]
    text = 'echo $$ >"late.$1"; exec head -c "$1" /dev/zero'

    async def read_late(size):
        async with executor.exec("job", sh(text, str(size))) as process:
            await until_true(executor, f"[ -s late.{size} ]")
            assert await outcome_of(executor, sh("exit 4")) == Outcome(status=4)
            return await finish(process) == Outcome(bytes(size))

    assert await asyncio.gather(*map(read_late, sizes)) == [True] * len(sizes)


async def a_terminal_is_real(executor, place):
    text = f"""trap 'exit 9' INT; [ "$TEXT" = "$1" ] || exit
    echo $TERM $(stty size) </dev/tty >&2; read -r line
    trap 'stty size' WINCH; echo "got $line"; {IDLE}"""
    invocation = sh(text, ODD_TEXT, env={"TEXT": ODD_TEXT}, terminal=TERMINAL)
    async with executor.exec("job", invocation) as process:
        assert await read_until(process, b"\n") == b"vt220 30 100\r\n"
        await process.write(b"hello\r")
        await read_until(process, b"got hello\r\n")
        await process.resize(120, 40)
        await read_until(process, b"40 120\r\n")
        await process.write(b"\x03")
        assert (await finish(process)).status == 9


async def a_stuck_command_holds_up_only_its_caller(executor, place):
    written = 0
    async with executor.exec("job", sh("echo $$ >stuck; exec cat")) as process:
        with contextlib.suppress(TimeoutError):
            while written < BOUND_BYTES:
                await asyncio.wait_for(process.write(bytes(MIB)), 0.5)
                written += MIB
        assert written < BOUND_BYTES
        assert await outcome_of(executor, sh("echo free")) == Outcome(b"free\n")
    await until_true(executor, "! kill -0 $(cat stuck) 2>/dev/null")


async def hanging_up_spares_the_background(executor, place):
    async def hang_up(name, terminal):
        text = f"""setsid sh -c 'echo $$ >$0; exec sleep 600' $1.daemon </dev/null >/dev/null 2>&1 &
        until [ -s $1.daemon ]; do sleep 0.05; done; trap ': >$1.hung; exit' HUP; echo on; {IDLE}"""
        async with executor.exec("job", sh(text, name, terminal=terminal)) as process:
            await read_until(process, b"on")
        await until_true(executor, f"[ -e {name}.hung ] && kill -0 $(cat {name}.daemon)")

    await asyncio.gather(hang_up("piped", None), hang_up("typed", TERMINAL))


async def the_loopback_is_reached(executor, place):
    port = unused_port()
    server = replica("inner", port)
    async with executor.exec("job", Invocation(server.command, server.env)) as process:
        await read_until(process, b"listening")
        async with calling(executor, "job", port, b"echo") as (reader, writer):
            writer.write(CONTENT)
            assert await reader.readexactly(len(CONTENT)) == CONTENT
        if place.has_half_close:
            async with calling(executor, "job", port, b"count") as (reader, writer):
                writer.write(CONTENT)
                writer.write_eof()
                assert await reader.read() == b"%d" % len(CONTENT)
        assert await name_at(executor, "job", port + 50) == ""


async def nonsense_is_refused(executor, place):
    assert [
        await refusal_of(executor, Invocation(())),
        await refusal_of(executor, sh("true", env={"a=b": ""})),
        await refusal_of(executor, sh("true"), "unknown"),
    ] == [
        "There is no command to run.",
        'A process can\'t be given a NUL character, or a name with "=".',
        "The job is not running.",
    ]


CASES = (
    it_has_the_jobs_setting,
    texts_and_streams_are_exact,
    input_outlasts_the_output,
    statuses_are_a_shells,
    unread_input_is_dropped,
    open_input_delays_no_exit,
    a_late_reader_misses_nothing,
    a_terminal_is_real,
    a_stuck_command_holds_up_only_its_caller,
    hanging_up_spares_the_background,
    the_loopback_is_reached,
    nonsense_is_refused,
)


@on("process", "docker_bridge", "rootless_bridge", "pod", "batch_process")
def test_commands_inside(place):
    text = f'echo "up $(id -u) $PWD $DSTACK_WORKING_DIR $SECRET $NVIDIA_VISIBLE_DEVICES"; {IDLE}'
    env = {"SECRET": "kept", "a.b": "odd"}
    launch = script(text, env=env, container=place.container, gated=True)

    async def check(case, executor):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await case(executor, place)

    async def scenario():
        async with place.connect() as executor:
            await executor.start(launch)
            assert await first_fact(executor) == Ready()
            assert await refusal_of(executor, sh("true")) == "The job is not running."
            await executor.release("job")
            await output_until(executor, b"\n")
            tasks, _ = holdings()
            checks = (check(case, executor) for case in CASES)
            results = await asyncio.gather(*checks, return_exceptions=True)
            if failures := {c.__name__: e for c, e in zip(CASES, results, strict=True) if e}:
                raise ExceptionGroup(", ".join(failures), list(failures.values()))
            await until(lambda: holdings()[0] <= tasks)

        async with contextlib.AsyncExitStack() as block:
            async with place.connect() as executor:
                text = f"trap ': >broken; exit' HUP; echo on; {IDLE}"
                process = await block.enter_async_context(
                    executor.exec("job", sh(text, terminal=TERMINAL))
                )
                await read_until(process, b"on")
            with pytest.raises(Unreachable):
                await finish(process)

        async with place.connect() as executor, asyncio.timeout(PATIENCE_SECONDS):
            await until_true(executor, "[ -e broken ]")
            # Neither a shell nor a reader that has stalled may sit out an endless grace.
            async with (
                executor.exec("job", Invocation(("sh", "-i"), terminal=TERMINAL)) as shell,
                executor.exec("job", Invocation(("yes",))),
            ):
                await shell.write(b"echo $((6 * 7))\r")
                await read_until(shell, b"42")
                await executor.stop("job", None)
                assert (await finish(shell)).status > 128
                assert (await story_of(executor)).ending == Ending.STOPPED
            assert await refusal_of(executor, sh("true")) == "The job is not running."

    uvloop.run(scenario())


async def test_the_background_ends_with_the_attempt(local, tmp_path):
    text = 'trap "" TERM; setsid sleep 600 </dev/null >/dev/null 2>&1 & printf $!'
    async with local() as executor:
        await executor.start(script(f"echo up; {IDLE}"))
        await output_until(executor, b"up")
        pid = (await outcome_of(executor, sh(text))).output.decode()
        was_there = Path("/proc", pid).exists()
        await executor.stop("job", 0)
        await story_of(executor)
    assert (was_there, Path("/proc", pid).exists()) == (True, False)


async def test_a_user_who_may_not_enter_containers(rough_lab):
    """Their streams go through a program of the image, or else to the container's address."""
    port = 8000
    serve = "mkdir /tmp/www; cd /tmp/www; echo hello >f; httpd -p $0; httpd -p $1; echo up; " + IDLE
    images = {
        "python": rough_lab.image,
        # A relay through BusyBox's `cat` hangs only now and then.
        "bash": assemble(rough_lab, "bash-alone:1", "add /bin/bash; rm bin/nc bin/cat"),
        "nc": assemble(rough_lab, "small:1", "", "WORKDIR /work"),
        "none": assemble(rough_lab, "no-relay:1", "rm bin/nc; add /bin/dash; ln -sf dash bin/sh"),
    }

    async def fetch(executor, name, port):
        try:
            async with calling(executor, name, port, b"GET /f HTTP/1.0\r\n\r") as (reader, _):
                return (await reader.read()).rpartition(b"\r\n")[2].decode()
        except ConnectionError as error:
            return str(error)

    async def visit(executor, name):
        command = ("/bin/sh", "-c", serve, f"127.0.0.1:{port}", f"0.0.0.0:{port + 1}")
        container = Container(images[name], host_network=False, user="1000")
        await executor.start(Launch(name, command, container=container))
        await output_until(executor, b"up", name)
        return await asyncio.gather(*(fetch(executor, name, port + n) for n in range(3)))

    async with open_host(rough_lab, "docker") as host:
        host.login = rough_lab.add_user(host.number, "grace")
        host.exec("usermod", "--append", "--groups=docker", "grace")
        async with host.connect() as executor:
            try:
                answers = await asyncio.gather(*(visit(executor, name) for name in images))
                user = await outcome_of(executor, Invocation(("id", "-u")), attempt_id="nc")
            finally:
                await end_all(executor)
    nobody = "Nothing listens on port 8002."
    no_way = (
        "Port 8000 can't be reached: the host's user may not enter the container's network, and"
        " the image has no python3, bash or nc to relay with. Add one of them to the image, or"
        " listen on 0.0.0.0."
    )
    assert answers == [*[["hello\n", "hello\n", nobody]] * 3, [no_way, "hello\n", nobody]]
    assert user == Outcome(b"1000\n")
