"""How containers end, and that none is left whatever dies."""

import asyncio

from moorage.backends.executor import Container, Ending, Launch, Ready
from moorage.model.hardware import MIB
from tests.backends.hosts.engines import Host, assemble, run_all
from tests.backends.launches import (
    BURN,
    IDLE,
    PATIENCE_SECONDS,
    Story,
    first_fact,
    never_ran,
    output_until,
    story_of,
)

SHELLS = {
    "ash": "",
    "dash": "add /bin/dash; ln -sf dash bin/sh",
    "bash": "add /bin/bash; ln -sf bash bin/sh",
}
SUPERVISOR_LOST = "The job's supervisor was killed, or the host restarted."
CONTAINER_LOST = "The job's container was stopped by something else on the host."
HELLO = f"echo hello; {IDLE}"

# The container's keeper is the only child of a supervisor, which listens on the spool's socket.
FIND_SUPERVISOR = """
import glob, os, socket, struct, sys
os.chdir(glob.glob(f"/root/.moorage-agent/*/*/spools/{sys.argv[1]}.*")[0])
line = socket.socket(socket.AF_UNIX)
line.connect("socket")
print(struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
"""


async def test_a_stop_gives_every_process_its_grace(host):
    """The job's shell dies at once, and the trainer under it still gets to save its work."""
    trainer = f"trap 'sleep 0.3; echo saved; exit' TERM; echo hello; {IDLE}"

    async def stop_under(executor, shell):
        image = assemble(host.lab, f"{shell}:1", SHELLS[shell])
        text = 'setsid sh -c "$TRAINER" & wait'
        await executor.start(host.job(text, shell, {"image": image}, env={"TRAINER": trainer}))
        await output_until(executor, b"hello\n", shell)
        await executor.stop(shell, None)
        return await story_of(executor, shell)

    async with host.connect() as executor:
        stories = await asyncio.gather(*(stop_under(executor, shell) for shell in SHELLS))
    assert stories == [Story(b"hello\nsaved\n", Ending.STOPPED, 143)] * len(SHELLS)


async def test_an_image_without_a_shell_is_gated_and_stopped_too(host):
    container = Container(assemble(host.lab, "no-shell:1", "rm bin/sh"))
    command = ("ash", "-c", f"trap 'echo bye; exit 3' TERM; {HELLO}")
    async with host.connect() as executor:
        await executor.start(Launch("job", command, container=container, gated=True))
        assert await first_fact(executor) == Ready()
        await executor.release("job")
        await output_until(executor, b"hello\n")
        await executor.stop("job", None)
        story = await story_of(executor)
    assert story == Story(b"hello\nbye\n", Ending.STOPPED, 3, facts=("Ready", "Started", "Ended"))


async def test_exits(host):
    small = {"memory_bytes": 32 * MIB}
    hog = "dd if=/dev/zero of=/dev/null bs=200M count=1"
    launches = {
        "is killed for memory": host.job(f"exec {hog}", container=small),
        "survives a child that was": host.job(f"({hog}; true) 2>/dev/null", container=small),
        "kills its own group": host.job("kill -9 0"),
        "interrupts its own group": host.job("kill -INT 0; sleep 300"),
        "leaves a child that won't go": host.job("trap '' TERM; sleep 300 & exit 5"),
    }
    message = "The job ran out of memory: its limit is 32MB. Ask for more in resources.memory."
    assert await run_all(host, launches) == {
        "is killed for memory": Story(b"", Ending.OUT_OF_MEMORY, 137, message),
        "survives a child that was": Story(),
        "kills its own group": Story(exit_status=137),
        "interrupts its own group": Story(exit_status=130),
        "leaves a child that won't go": Story(exit_status=5),
    }
    assert host.containers() == []


async def test_no_container_is_left_whichever_part_is_killed(host):
    def kill(attempt_id, *victims):
        supervisor = host.exec("python3", "-c", FIND_SUPERVISOR, attempt_id).strip()
        keeper = host.exec("cat", f"/proc/{supervisor}/task/{supervisor}/children").strip()
        pids = {"supervisor": supervisor, "keeper": keeper}
        host.exec("sh", "-c", 'kill -STOP "$@"; kill -KILL "$@"', "sh", *map(pids.get, victims))

    def remove(attempt_id):
        label = f"--filter=label=moorage.attempt={attempt_id}"
        host.exec(host.engine, "kill", host.exec(host.engine, "ps", "--quiet", label).strip())

    cases = {
        "kill-supervisor": (lambda name: kill(name, "supervisor"), SUPERVISOR_LOST),
        "kill-keeper": (lambda name: kill(name, "keeper"), CONTAINER_LOST),
        "kill-both": (lambda name: kill(name, "supervisor", "keeper"), SUPERVISOR_LOST),
        "kill-container": (remove, CONTAINER_LOST),
    }
    stories = {}
    async with host.connect() as executor:
        for name in cases:
            await executor.start(host.job(HELLO, name))
        for name, (harm, _) in cases.items():
            await output_until(executor, b"hello\n", name)
            harm(name)
            stories[name] = await story_of(executor, name)
    assert host.containers() == []
    assert stories == {
        name: Story(b"hello\n", Ending.LOST, None, message) for name, (_, message) in cases.items()
    }


async def test_a_container_that_is_killed_at_the_gate_refuses_without_a_release(docker_host):
    async with docker_host.connect() as executor:
        await executor.start(docker_host.job("echo ran", gated=True))
        await first_fact(executor)
        docker_host.exec("docker", "kill", *docker_host.containers())
        story = await story_of(executor)
    message = "The job's setup was killed by something else on the host."
    assert story == never_ran(Ending.REFUSED, message, ("Ready", "Ended"))


async def test_a_reboot_leaves_no_container_even_if_nobody_asks(host):
    async with host.connect() as executor:
        await executor.start(host.job(HELLO))
        await output_until(executor, b"hello\n")
    host.lab.reboot(host.number)
    assert len(host.containers()) == 1
    async with host.connect() as executor, asyncio.timeout(PATIENCE_SECONDS):
        while host.containers():
            await asyncio.sleep(0.05)
        assert await story_of(executor) == Story(b"hello\n", Ending.LOST, None, SUPERVISOR_LOST)


async def test_a_container_does_not_outlive_its_engine(docker_host):
    host = docker_host
    async with host.connect() as executor:
        await executor.start(host.job("echo hello; exec sleep 4242"))
        await output_until(executor, b"hello\n")
        host.exec("sh", "-c", "kill -KILL $(cat /run/docker.pid)")
        story = await story_of(executor)
        commands = host.exec("ps", "-eo", "args").splitlines()
    host.lab.reboot(host.number)
    async with host.connect(), asyncio.timeout(PATIENCE_SECONDS):
        while host.containers():
            await asyncio.sleep(0.05)
    assert story == Story(b"hello\n", Ending.LOST, None, story.message)
    assert story.message.startswith("The job's container was lost: Docker ")
    assert "sleep 4242" not in commands


async def test_a_podman_that_cannot_start_says_why(rough_lab):
    host = Host(rough_lab, "podman")
    rough_lab.put(host.number, "/usr/local/bin/podman", "#!/bin/sh\necho 'Error: no luck' >&2")
    message = "This host can't run containers: Podman failed to start: no luck."
    assert await run_all(host, {"": host.job("true")}) == {"": never_ran(Ending.REFUSED, message)}


async def test_a_container_is_measured_while_it_runs(host):
    text = f"head -c {40 * MIB} /dev/zero >/dev/shm/ballast; {BURN}; {HELLO}"
    async with host.connect() as executor:
        await executor.start(host.job(text))
        await output_until(executor, b"hello\n")
        usage = (await executor.measure()).attempts["job"]
        await executor.stop("job", 0)
        await story_of(executor)
        assert (await executor.measure()).attempts == {}
    assert usage.cpu_seconds >= 0.19
    assert 40 * MIB <= usage.memory_bytes < 60 * MIB
