"""What only a cluster does to attempts. Pods are slow to start, so cases run side by side."""

import asyncio
import functools
import tarfile
from dataclasses import replace

import pytest

from moorage.backends.executor import (
    Archive,
    Bound,
    Checkout,
    Container,
    Ending,
    Launch,
    Mount,
    Output,
    Peer,
    Ready,
    RegistryLogin,
    Waiting,
)
from moorage.model.cluster import Amounts, Demand
from tests.backends.launches import (
    IDLE,
    PATIENCE_SECONDS,
    Story,
    commit,
    create_repo,
    entry,
    follow_to_end,
    never_ran,
    output_until,
    pack,
    run,
    script,
    story_of,
)
from tests.backends.pods import connect_like_a_host, objects_of, sweep
from tests.lab.kube import A100, Kube

POLITE = f"trap 'echo bye; exit 3' TERM; echo hello; {IDLE}"
UNTIL_FAILED = ("wait", "pod/moorage-job", "--for=jsonpath={.status.phase}=Failed")
SLOW_TO_SAVE = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), print("saved"), sys.exit()))
print("hello")
while True: time.sleep(0.05)
"""


@pytest.fixture
async def connect(rough_kube, installation_id):
    yield functools.partial(connect_like_a_host, rough_kube, installation_id)
    await sweep(rough_kube, installation_id)


async def fact_of(kind, executor, attempt_id="job"):
    async with asyncio.timeout(PATIENCE_SECONDS):
        facts = executor.inner.follow(attempt_id, 0)
        return await anext(fact async for fact in facts if isinstance(fact, kind))


async def run_all(executor, launches):
    stories = await asyncio.gather(*(run(executor, launch) for launch in launches))
    return {launch.attempt_id: story for launch, story in zip(launches, stories, strict=True)}


def archive_of(tmp_path, destination):
    folder = entry("src", kind=tarfile.DIRTYPE, mode=0o755)
    (tmp_path / "tar").write_bytes(pack(folder, entry("src/a", b"A\n")))
    return Archive(tmp_path / "tar", destination)


async def test_a_quota_means_no_room_and_leaves_no_secret(executor, rough_kube, installation_id):
    rough_kube.quota(pods=0)
    message = "exceeded quota: team, requested: pods=1, used: pods=0, limited: pods=0"
    story = await run(executor, script("true", env={"TOKEN": "hush"}))
    assert story == never_ran(Ending.NO_ROOM, message)
    async with connect_like_a_host(rough_kube, installation_id) as later:
        assert await later.list_attempts() == {"job"}
        await later.forget("job")
    assert objects_of(rough_kube, installation_id) == []


async def test_a_pod_takes_any_suitable_gpu_or_is_withdrawn(executor, rough_kube, installation_id):
    rough_kube.gpu("node-b", "NVIDIA-L4", 1)
    rough_kube.hold("node-a", gpus=1)
    a100, l4 = (("nvidia.com/gpu.product", model) for model in (A100, "NVIDIA-L4"))
    either = Demand(Amounts(gpus=1), gpu_selectors=(a100, l4))
    picky = replace(either, gpu_selectors=(a100,), patience_seconds=2)
    await executor.start(script("true", "picky", demand=picky))
    await executor.start(script("true", "either", demand=either))

    assert await fact_of(Bound, executor, "either") == Bound("node-b")
    *_, waiting, ended = await follow_to_end(executor.inner, "picky")
    assert "1 Insufficient nvidia.com/gpu" in waiting.message
    assert (ended.ending, ended.message) == (Ending.NO_ROOM, waiting.message)
    assert await story_of(executor, "either") == Story()
    assert objects_of(rough_kube, installation_id) == ["moorage-either"]


async def test_what_cannot_start_says_why(executor, rough_kube):
    private = Container("localhost/absent:lab", RegistryLogin("ada", "hush-hush"))
    launches = [
        script("true", "pull", container=private, env={"TOKEN": "hush-hush"}),
        script("true", "named", container=Container(Kube.image, user="ada")),
        script("true", "invalid", demand=Demand(Amounts(cpu_millis=2), most_cpu_millis=1)),
    ]
    stories = await run_all(executor, launches)
    assert {name: (story.ending, story.message[:35]) for name, story in stories.items()} == {
        "pull": (Ending.PULL_FAILED, "Could not pull localhost/absent:lab"),
        "named": (Ending.SETUP_FAILED, "user: Kubernetes can't look up \"ada"),
        "invalid": (Ending.SETUP_FAILED, "Kubernetes does not accept the job:"),
    }
    assert "hush-hush" not in rough_kube.kubectl("get", "pods,events", "-o", "json") + str(stories)


async def test_a_missing_right_is_named(rough_kube, installation_id):
    kubeconfig = rough_kube.account("onlooker")
    rough_kube.kubectl("delete", "rolebinding", "onlooker")
    rough_kube.kubectl("create", "role", "onlooker", "--verb=get,list,watch", "--resource=pods")
    binding = ("onlooker", "--role=onlooker", "--serviceaccount=moorage:onlooker")
    rough_kube.kubectl("create", "rolebinding", *binding)
    settings = replace(rough_kube.settings, kubeconfig_file=str(kubeconfig))
    async with connect_like_a_host(rough_kube, installation_id, settings) as executor:
        story = await run(executor, script("true"))
    assert story.ending is Ending.REFUSED
    assert 'may not create pods in namespace "moorage"' in story.message


async def test_an_eviction_or_a_deletion_interrupts_after_the_grace(executor, rough_kube):
    for name in ("evicted", "deleted"):
        await executor.start(script(POLITE, name))
    stories = asyncio.gather(story_of(executor, "evicted"), story_of(executor, "deleted"))
    for name in ("evicted", "deleted"):
        await output_until(executor, b"hello\n", name)
    pods = f"/api/v1/namespaces/{rough_kube.namespace}/pods"
    order = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "moorage-evicted"}}
    rough_kube.request("POST", f"{pods}/moorage-evicted/eviction", order)
    rough_kube.request("DELETE", f"{pods}/moorage-deleted")

    interrupted = functools.partial(Story, b"hello\nbye\n", Ending.INTERRUPTED, 3)
    assert await stories == [
        interrupted("Kubernetes ended the pod: EvictionByEvictionAPI: Eviction API: evicting"),
        interrupted("Someone deleted the pod moorage-deleted."),
    ]


async def test_a_stop_reaches_every_process_and_waits_for_it(executor):
    launches = [
        Launch("nested", ("sh", "-c", 'python3 -c "$0"; echo never', SLOW_TO_SAVE)),
        Launch("direct", ("python3", "-c", "import time; print('hello'); time.sleep(300)")),
        Launch("aborted", ("python3", "-c", SLOW_TO_SAVE)),
    ]

    async def stopped(launch):
        await executor.start(launch)
        await output_until(executor, b"hello\n", launch.attempt_id)
        await executor.stop(launch.attempt_id, 0 if launch.attempt_id == "aborted" else 300)
        return await story_of(executor, launch.attempt_id)

    assert await asyncio.gather(*map(stopped, launches)) == [
        Story(b"hello\nsaved\n", Ending.STOPPED, 143),
        Story(b"hello\n", Ending.STOPPED, 143),
        Story(b"hello\n", Ending.STOPPED, 137),
    ]


async def test_a_stop_before_the_start_is_known_keeps_the_output(connect, rough_kube, tmp_path):
    container = Container(Kube.image, mounts=(Mount(str(tmp_path), "/host"),))
    async with connect() as executor, asyncio.timeout(PATIENCE_SECONDS):
        await executor.start(script(f"echo hello; touch /host/begun; {IDLE}", container=container))
        while not (tmp_path / "begun").exists():
            await asyncio.sleep(0.005)
        await executor.stop("job", 300)
        await asyncio.to_thread(rough_kube.kubectl, *UNTIL_FAILED)
        deletion = ("get", "pod/moorage-job", "-ojsonpath={.metadata.deletionTimestamp}")
        assert rough_kube.kubectl(*deletion) == ""
    async with connect() as executor:
        assert await story_of(executor) == Story(b"hello\n", Ending.STOPPED, 143)


async def test_an_ordinary_pod_has_what_it_would_have_on_a_host(executor, tmp_path):
    (tmp_path / "data").write_text("mounted\n")
    container = Container(Kube.image, mounts=(Mount(str(tmp_path), "/host"),), shm_bytes=2**20)
    variables = "$DSTACK_WORKING_DIR $PYTHONUNBUFFERED $NVIDIA_VISIBLE_DEVICES"
    launches = [
        script("touch /tmp/f && chown 5:5 /tmp/f && ls /var/run/secrets 2>&-", "root"),
        script(f"echo {variables}; cat $DSTACK_MPI_HOSTFILE", "env", peers=(Peer("a", 2),)),
        script("cat /host/data; grep -c /dev/shm.*1024k /proc/mounts", "disk", container=container),
        Launch("odd", ("bash", "-c", "env | grep ^a.b"), {"a.b": "$(HOME) $$"}),
        script(
            "cat ~/b/a /c/a", "files", archives=[archive_of(tmp_path, p) for p in ("~/b", "/c")]
        ),
    ]
    assert await run_all(executor, launches) == {
        "root": Story(exit_status=1),
        "env": Story(b"/ 1 void\na slots=2\n"),
        "disk": Story(b"mounted\n1\n"),
        "odd": Story(b"a.b=$(HOME) $$\n"),
        "files": Story(b"A\nA\n"),
    }


async def test_a_restricted_namespace(executor, rough_kube, tmp_path):
    label = ("label", "namespace", rough_kube.namespace)
    rough_kube.kubectl(*label, "pod-security.kubernetes.io/enforce=restricted")
    rough_kube.on_mend(rough_kube.kubectl, *label, "pod-security.kubernetes.io/enforce-")
    user = Container(Kube.image, user="1000:2000")
    text = "echo B >>code/a && touch new && cat code/a && id -u && id -g"
    launches = [
        script(text, "user", container=user, archives=(archive_of(tmp_path, "code"),)),
        script("true", "root"),
        script("true", "privileged", container=replace(user, privileged=True)),
    ]
    stories = await run_all(executor, launches)
    assert stories.pop("user") == Story(b"A\nB\n1000\n2000\n")
    assert {story.ending for story in stories.values()} == {Ending.SETUP_FAILED}
    assert "Set user to ids" in stories["root"].message
    assert 'violates PodSecurity "restricted' in stories["privileged"].message


async def test_a_gang_gets_its_addresses_and_files_though_servers_come_and_go(connect, tmp_path):
    repo = create_repo(tmp_path / "repo")
    commit(repo, {"train.py": b"cloned\n"})
    common = {
        "checkout": Checkout(".", str(repo), is_trusted=True),
        "archives": (archive_of(tmp_path, "data"),),
        "demand": Demand(Amounts(), gang_id="gang"),
        "gated": True,
    }

    def member(name, addresses):
        text = f"echo {addresses[1]} $MASTER '$(MASTER) $$'; cat $DSTACK_MPI_HOSTFILE t*.py data/a"
        peers = tuple(Peer(address, 0) for address in addresses)
        return script(text, name, env={"MASTER": addresses[0]}, peers=peers, **common)

    gang = ("first", "second")
    async with connect() as executor:
        for name in gang:
            await executor.start(member(name, ["?", "?"]))
    async with connect() as executor:
        for name in gang:
            await executor.start(member(name, ["?", "?"]))
        nodes = {(await fact_of(Bound, executor, name)).node for name in gang}
        one, two = [(await fact_of(Ready, executor, name)).address for name in gang]
        await executor.release("first", member("first", [one, two]))
    async with connect() as executor:
        for name in gang:
            await executor.release(name, member(name, [one, two]))
        stories = [await story_of(executor, name) for name in gang]

    assert nodes == {"node-a", "node-b"}
    output = f"{two} {one} $(MASTER) $$\n{one}\n{two}\ncloned\nA\n".encode()
    assert stories == [Story(output, facts=("Ready", "Started", "Ended"))] * 2


async def test_output_survives_a_restart_of_the_api_server(executor, rough_kube):
    counting = "i=0; trap 'echo end; exit' TERM; while :; do echo $((i+=1)); sleep 0.02; done 2>&-"
    await executor.start(script(counting))
    story = asyncio.create_task(story_of(executor))
    await output_until(executor, b"\n9\n")
    await asyncio.to_thread(rough_kube.restart_api_server)
    await executor.stop("job", None)
    *numbers, last = (await story).output.split()
    assert ([*map(int, numbers)], last) == ([*range(1, len(numbers) + 1)], b"end")


async def test_max_duration_holds_with_no_server(connect, rough_kube):
    async with connect() as executor:
        await executor.start(script(POLITE, max_duration_seconds=2))
        await output_until(executor, b"hello\n")
    await asyncio.to_thread(rough_kube.kubectl, *UNTIL_FAILED)
    async with connect() as executor:
        assert await story_of(executor) == Story(b"hello\nbye\n", Ending.TIMED_OUT, 3)


async def test_a_silent_node_is_explained_and_then_given_up(connect, rough_kube, installation_id):
    rough_kube.add_node("silent", "NVIDIA-L4", 2)
    async with connect(confirmation_seconds=1) as executor, asyncio.timeout(PATIENCE_SECONDS):
        await executor.start(script("true", demand=Demand(Amounts(gpus=2))))
        assert await fact_of(Bound, executor) == Bound("silent")
        uid = rough_kube.kubectl("get", "pod/moorage-job", "-ojsonpath={.metadata.uid}")
        event = {"type": "Warning", "reason": "FailedMount", "message": "no such disk"}
        event["metadata"] = {"name": uid}
        event["involvedObject"] = {"kind": "Pod", "namespace": "moorage", "uid": uid}
        rough_kube.request("POST", "/api/v1/namespaces/moorage/events", event)
        async for fact in executor.inner.follow("job", 0):
            if fact == Waiting("FailedMount: no such disk"):
                rough_kube.kubectl("taint", "node", "silent", "dead:NoExecute")
    assert fact.ending is Ending.INTERRUPTED
    assert "DeletionByTaintManager" in fact.message
    assert fact.message.endswith("Node silent did not confirm that the job ended.")
    assert objects_of(rough_kube, installation_id) == []


async def test_a_stop_on_a_dead_node_ends(connect, rough_kube, installation_id):
    async with connect(confirmation_seconds=1) as executor:
        await executor.start(script(POLITE))
        node = (await fact_of(Bound, executor)).node
        facts = executor.follow("job", 0)
        assert await anext(f async for f in facts if isinstance(f, Output)) == Output(b"hello\n")
        await asyncio.to_thread(rough_kube.crash, node)
        await executor.stop("job", 1)
        async with asyncio.timeout(PATIENCE_SECONDS):
            [ended] = [fact async for fact in facts]
    assert (ended.ending, ended.exit_status) == (Ending.STOPPED, None)
    assert ended.message == f"Node {node} did not confirm that the job ended."
    assert objects_of(rough_kube, installation_id) == []
