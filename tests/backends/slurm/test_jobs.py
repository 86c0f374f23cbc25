"""What only Slurm does, on the lab's real one."""

import asyncio
import re
from dataclasses import replace

import pytest

from moorage.backends.executor import (
    Bound,
    Ending,
    HostKeyChanged,
    Launch,
    Peer,
    Ready,
    Waiting,
)
from moorage.backends.slurm.settings import Login
from moorage.model.cluster import Amounts, Demand
from moorage.model.hardware import GIB, GpuModel
from tests.backends.launches import (
    IDLE,
    PATIENCE_SECONDS,
    first_fact,
    output_until,
    run,
    script,
    story_of,
)
from tests.backends.serving import name_at, replica, started, unused_port
from tests.lab.slurm import NODES

WHOLE_CLUSTER = ("--nodes=2", "--gres=gpu:2")


def job(text, attempt_id="job", gpus=0, patience=None, gang_id=None, **fields):
    demand = Demand(Amounts(gpus=gpus), gang_id=gang_id, patience_seconds=patience)
    return script(text, attempt_id, demand=demand, **fields)


def gang(text, **fields):
    fields |= {"gang_id": "gang", "peers": (Peer("127.0.0.1", 0),) * 2, "gated": True}
    return [job(text, f"rank{rank}", rank=rank, **fields) for rank in range(2)]


async def facts_until(executor, attempt_id, kind):
    facts = []
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for fact in executor.follow(attempt_id, 0):
            facts.append(fact)
            if isinstance(fact, kind):
                return facts
    raise AssertionError(facts)


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.02)


def ending(story):
    return story.ending, re.sub(r"ob \d+", "ob N", story.message or "")


async def test_a_gang_is_one_job_across_a_restart_and_keeps_its_secrets(open_cluster, slurm):
    text = 'echo $SECRET $MASTER $CUDA_VISIBLE_DEVICES $(cat "$DSTACK_MPI_HOSTFILE"); '
    text += f"[ $SLURM_PROCID = 0 ] || exit 7; {IDLE}"
    text = f"env | grep -e ^SLURM_CPU_BIND -e ^SLURM_MPI_TYPE; {text}"  # Those of our own step.
    slurm.wrap("sbatch", "export SLURM_CPU_BIND_LIST=0x1")  # As a cluster that binds has it.
    fields = {"env": {"SECRET": "hunter2", "MASTER": ""}, "max_duration_seconds": 3600}
    launches = gang(text, gpus=2, label="my run", stop_duration_seconds=60, **fields)
    async with open_cluster() as cluster:
        await cluster.executor.start(launches[1])
        assert slurm.queue() == []
    async with open_cluster() as cluster:
        executor = cluster.executor
        await asyncio.gather(*map(executor.start, launches * 2))
        facts = [await facts_until(executor, each.attempt_id, Ready) for each in launches]
        assert [each[-2:] for each in facts] == [[Bound(n), Ready(at)] for n, at in NODES.items()]
        ((job_id, shown),) = (line.split(" ", 1) for line in slurm.queue("%i %.7j %D %l"))
        assert shown == "my-run. 2 1:16:00"

        peers = tuple(Peer(address, 2) for address in NODES.values())
        for launch in launches:
            env = launch.env | {"MASTER": peers[0].address}
            await executor.release(launch.attempt_id, replace(launch, env=env, peers=peers))
        line = b"hunter2 10.232.1.12 0,1 10.232.1.12 slots=2 10.232.1.13 slots=2\n"
        second = await story_of(executor, "rank1")
        assert (second.output, second.exit_status) == (line, 7)
        await executor.forget("rank1")
        assert await output_until(executor, b"\n", "rank0") == line

        search = "grep -rlas 'hunter[2]' /var/spool/slurm*d /proc/[0-9]*/cmdline || true"
        assert [slurm.exec(n, "sh", "-c", search) for n in (1, 2)] == ["", ""]
        assert "SECRET" not in slurm.control("write", "batch_script", job_id, "-")
        assert (slurm.home / ".moorage-agent").stat().st_mode & 0o077 == 0
        await executor.stop("rank0", None)
        assert (await story_of(executor, "rank0")).ending is Ending.STOPPED
        assert slurm.queue() == []
        await executor.forget("rank0")
    assert list(slurm.home.glob(".moorage-agent/*/*/allocations/gang")) == []


async def test_a_pending_job_says_why_and_is_withdrawn_or_stopped(open_cluster, slurm):
    slurm.occupy(*WHOLE_CLUSTER, "--time=90")
    async with open_cluster() as cluster:
        executor = cluster.executor
        for launch in (*gang("true", gpus=1), job("true", "hasty", gpus=1, patience=2)):
            await executor.start(launch)
        waiting = await first_fact(executor, "rank0")
        assert isinstance(waiting, Waiting)
        assert "waits for nodes to come free (Resources)" in waiting.message
    async with open_cluster() as cluster:
        executor = cluster.executor
        assert ending(await story_of(executor, "hasty")) == (
            Ending.NO_ROOM,
            "Slurm did not start the job within 2s: jobs with a higher priority are ahead of it"
            " (Priority).",
        )
        for attempt_id, jobs_left in (("rank1", 2), ("rank0", 1)):
            await executor.stop(attempt_id, 300)
            assert (await story_of(executor, attempt_id)).ending is Ending.STOPPED
            assert len(slurm.queue()) == jobs_left


async def test_replicas_with_a_fixed_port_get_a_node_each(batch):
    port = unused_port()
    async with batch() as executor:
        await asyncio.gather(*(executor.start(replica(name, port)) for name in "ab"))
        await asyncio.gather(*(started(executor, name) for name in "ab"))
        assert [await name_at(executor, name, port) for name in "ab"] == [f"a {port}", f"b {port}"]
        third = await run(executor, replica("c", port))
    assert third.ending is Ending.NO_ROOM
    assert third.message.startswith(f"Port {port} is in use on every node that would suit")


async def test_l6_bad_polls_prove_nothing_and_a_stop_ends_a_step(open_cluster, slurm):
    commands = slurm.record_commands()
    once = "mkdir /tmp/poll.$1 2>/dev/null && exit $2"
    # The first poll is held back, so that the bad ones fall within the step.
    held = "until [ -e ~/in-step ]; do sleep 0.1; done; echo squeue >>~/commands"
    async with open_cluster() as cluster:
        slurm.wrap("squeue", f"{held}; f() {{ {once}; }}; f empty 0; f failed 1")
        slurm.on_mend(1, "rm", "-r", "/tmp/poll.empty", "/tmp/poll.failed", "/shared/lab/in-step")
        executor = cluster.executor
        await executor.start(job("srun sh -c 'touch ~/in-step; echo step; exec sleep 900'"))
        await output_until(executor, b"step\n")
        await until(lambda: commands().count("squeue") > 2)
        assert (slurm.queue("%T"), "scancel" in commands()) == (["RUNNING"], False)
        await executor.stop("job", 300)
        assert (await story_of(executor)).ending is Ending.STOPPED
        assert slurm.queue() == []


async def test_a_lost_reply_submits_nothing_twice(open_cluster, slurm):
    lost = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    slurm.wrap("sbatch", f'echo >>/tmp/calls; $real "$@" >/dev/null; echo "{lost}" >&2; exit 1')
    slurm.on_mend(1, "rm", "/tmp/calls")
    async with open_cluster() as cluster:
        await cluster.executor.start(job("echo ran"))
    async with open_cluster() as cluster:
        story = await run(cluster.executor, job("echo ran"))
    assert (story.output, story.ending) == (b"ran\n", Ending.EXITED)
    assert slurm.exec(1, "cat", "/tmp/calls") == "\n"


async def test_a_folder_that_takes_no_more_keeps_no_job_in_the_queue(open_cluster, slurm):
    """Modes stand in for a full quota."""
    slurm.occupy(*WHOLE_CLUSTER)
    async with open_cluster() as cluster:
        executor = cluster.executor
        commands = slurm.record_commands()
        await executor.start(job("true", "over-quota", gpus=1))
        (spool,) = slurm.home.glob(".moorage-agent/*/*/spools/over-quota.*")
        (spool / "orders").chmod(0o400)
        spool.chmod(0o500)
        await until(lambda: commands().count("squeue") > 1)  # The first had a reason to note.
        spool.chmod(0o700)
        await executor.stop("over-quota", 300)
        assert (await story_of(executor, "over-quota")).ending is Ending.INTERRUPTED
        assert len(slurm.queue()) == 1


async def test_endings_that_are_slurms_doing(open_cluster, slurm):
    """Each job's shell dies of the signal, and the process under it still gets to save."""
    text = f"(trap 'sleep 0.5; echo saved; exit' TERM; echo $SLURM_JOB_ID up; {IDLE}) & wait"
    async with open_cluster() as cluster:
        executor, ids = cluster.executor, {}
        for name in ("cancelled", "preempted", "node"):
            await executor.start(job(text, name, gpus=2 * (name != "cancelled")))
        for name in ("cancelled", "preempted", "node"):
            ids[name] = (await output_until(executor, b"up", name)).split()[0].decode()
        nodes = dict(line.split() for line in slurm.queue("%i %N"))
        slurm.exec(1, "scancel", ids["cancelled"])
        cancelled = await story_of(executor, "cancelled")
        failing = f"NodeName={nodes[ids['node']]}"
        slurm.control("update", failing, "State=DOWN", "Reason=test")
        slurm.on_mend(1, "sh", "-c", f"scontrol update {failing} State=RESUME || true")
        slurm.occupy("--partition=urgent", "--gres=gpu:2", f"--nodelist={nodes[ids['preempted']]}")
        stories = [cancelled, *[await story_of(executor, n) for n in ("preempted", "node")]]
    assert [ending(story) for story in stories] == [
        (Ending.INTERRUPTED, "Someone cancelled job N in Slurm."),
        (Ending.INTERRUPTED, "Slurm preempted job N."),
        (Ending.NODE_FAILED, "A node of Slurm's job N failed (NODE_FAIL)."),
    ]
    assert cancelled.output.endswith(b"saved\n")


async def test_what_can_never_start_fails_in_slurms_words(open_cluster, slurm):
    slurm.control("update", "PartitionName=gpu", "MaxTime=2:00:00")
    slurm.on_mend(1, "scontrol", "update", "PartitionName=gpu", "MaxTime=INFINITE")
    models = {"gpus": GpuModel("nvidia", "A100", 80 * GIB)}
    async with open_cluster(gpu_partitions=models) as cluster:
        assert (await anext(cluster.watch_nodes())).limitation == (
            'Slurm shows this user no partition "gpus", only gpu, urgent. Correct the server\'s'
            " settings."
        )
        launches = (job("true", "typo", gpus=1), job("true", "long", max_duration_seconds=9000))
        stories = await asyncio.gather(*(run(cluster.executor, each) for each in launches))
    assert [story.ending for story in stories] == [Ending.SETUP_FAILED] * 2
    assert [story.message for story in stories] == [
        "Slurm refused the job: invalid partition specified: gpus; Batch job submission failed:"
        " Invalid partition name specified.",
        "Slurm can't start the job: its time limit is above the partition's (PartitionTimeLimit).",
    ]


async def test_a_jump_host_a_work_dir_and_a_changed_host_key(open_cluster, slurm, tmp_path):
    route = (Login(slurm.address(3), 22, "root", slurm.key_file), *slurm.settings.route)
    (slurm.shared / "big disk").mkdir(exist_ok=True)
    (slurm.shared / "big disk").chmod(0o777)
    async with open_cluster(route=route, work_dir="/shared/big disk") as cluster:
        story = await run(cluster.executor, Launch("job", ("pwd",), demand=Demand(Amounts())))
    assert story.output.startswith(b"/shared/big disk/.moorage-agent/")
    slurm.rekey(1)
    with pytest.raises(HostKeyChanged, match=f"confirm the change, delete {tmp_path}/pins.json"):
        async with open_cluster():
            pass
