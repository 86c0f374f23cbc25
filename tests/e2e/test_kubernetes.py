"""Runs on a real cluster, whose GPUs are numbers in its nodes' statuses."""

import json
import re
from contextlib import closing

import pytest

from tests.backends.launches import commit, create_repo
from tests.e2e.test_ssh_runs import ALL_REDUCE
from tests.support.peer import PEER, peer_environment
from tests.support.shell import until
from tests.support.team import KubeShell

SMALL = {"cpu": "0..", "memory": "0.1GB..", "disk": "0.."}
WAITS = {"retry": {"on_events": ["no-capacity"]}}
L4, T4 = "NVIDIA-L4", "Tesla-T4"


def small(gpu="0..", **fields):
    return {"resources": SMALL | {"gpu": gpu}, **fields}


def pods(kube):
    return kube.request("GET", f"/api/v1/namespaces/{kube.namespace}/pods")["items"]


def seen(shell, expected, *flags):
    """Wait for the server's view to show these nodes."""
    until(lambda: [name for name, *_ in shell.offers(*flags)] == expected)


def test_any_suitable_gpu_is_used_and_every_listing_shows_the_true_node(on_kube, kube):
    kube.gpu("node-b", L4, 1)
    kube.hold("node-a", gpus=1)
    seen(on_kube, ["node-b"], "--gpu", "L4")
    resources = {"cpu": "1..2", "memory": "0.1GB..1GB", "disk": "1GB..", "gpu": "A100,L4:1..2"}
    file = on_kube.task("either", "echo up", "sleep 900", resources=resources)
    on_kube.ok("apply", "-yd", "-f", file)
    on_kube.printed("either", b"up")

    (pod,) = pods(kube)
    assert pod["spec"]["containers"][0]["resources"] == {
        "requests": {
            "cpu": "1",
            "memory": "103Mi",
            "ephemeral-storage": "1Gi",
            "nvidia.com/gpu": "1",
        },
        "limits": {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "1"},
    }
    assert re.search(
        r"kubernetes \(lab\) .* gpu=L4:24GB:1 +node-b .*running", on_kube.ok("ps", "-v").out
    )
    assert re.search(r"instance=0 +node-b +L4:24GB:1 .* busy", on_kube.ok("fleet").out)
    plan = on_kube.ok("apply", "-f", file, "-n", "other", given=b"n\n").out
    for listing in (on_kube.ok("offer", "--gpu", "1").out, plan):
        assert re.search(r"gpu=L4:24GB:1 +node-b +\$0 +busy", listing)
    assert 'node-b  0 of 1 L4 free (run "either" holds 1)' in plan


def test_a_node_that_looks_full_is_still_asked_and_its_refusal_is_explained(on_kube, kube):
    for node in ("node-a", "node-b"):
        kube.hold(node, gpus=1, name=f"on-{node}")
    seen(on_kube, [], "--gpu", "1", "--unallocated")
    assert len(on_kube.offers("--gpu", "1")) == 2
    on_kube.submit("hopeful", "true", **small(1))
    until(
        lambda: on_kube.api.get_run("hopeful")["latest_job_submission"][
            "termination_reason_message"
        ]
    )
    result = on_kube("wait", "hopeful")
    assert "2 Insufficient nvidia.com/gpu" in result.out
    assert "node-a  0 of 1 A100 free (pod others/on-node-a holds 1)" in result.out
    assert "no capacity" in on_kube.ok("ps").out


def test_k1_a_name_never_matches_a_longer_one(on_kube, kube):
    for model in ("L4", "L40", "A10"):
        kube.add_node(model.lower(), f"NVIDIA-{model}", 1)
    for model, nodes in {
        "L4": ["l4"],
        "L40": ["l40"],
        "A10": ["a10"],
        "A100": ["node-a", "node-b"],
    }.items():
        seen(on_kube, nodes, "--gpu", model)
    on_kube.submit("exact", "true", **small("L4"))
    (pod,) = until(lambda: pods(kube))
    assert re.findall(r"NVIDIA-[-\w]+", json.dumps(pod["spec"]["affinity"])) == [L4]
    groups = on_kube.json("offer", "--group-by", "gpu,backend")["gpus"]
    assert sorted((each["name"], each["backend"]) for each in groups) == [
        (model, "kubernetes") for model in ("A10", "A100", "L4", "L40")
    ]


def test_k2_tainted_and_unready_nodes_are_not_offered(on_kube, kube):
    kube.add_node("down", T4, 1, ready=False)
    kube.add_node("team", T4, 1, taints=["team=vision:NoSchedule"])
    kube.add_node("plain", T4, 1)
    kube.add_node("tainted", T4, 1, taints=["nvidia.com/gpu=present:NoSchedule"])
    seen(on_kube, ["plain", "tainted"], "--cpu", "3..6", "--gpu", "T4:1")
    free = on_kube.offers("--gpu", "T4", "--unallocated", "--full-offers")
    assert free == [(name, 16, 64, ["T4"]) for name in ("plain", "tainted")]


def test_k3_unallocated_follows_the_schedulers_arithmetic(on_kube, kube):
    kube.add_node("odd", T4, 1, allocatable={"cpu": "7500m", "memory": "34359738368000m"})

    def container(name, cpu, **fields):
        return {
            "name": name,
            "image": kube.helper_image,
            "resources": {"requests": {"cpu": cpu}},
            **fields,
        }

    path = f"/api/v1/namespaces/{kube.other_namespace}/pods"
    sidecar = container("sidecar", "1500m", restartPolicy="Always")
    for name, spec in {
        "finished": {"containers": [container("main", "4")]},
        "live": {"containers": [container("main", "2")], "initContainers": [sidecar]},
    }.items():
        kube.request(
            "POST", path, {"metadata": {"name": name}, "spec": {"nodeName": "odd", **spec}}
        )
    kube.request("PATCH", f"{path}/finished/status", {"status": {"phase": "Succeeded"}})
    flags = ("--gpu", "T4", "--unallocated", "--full-offers")
    until(lambda: on_kube.offers(*flags) == [("odd", 4, 32, ["T4"])])


def test_k4_a_task_that_follows_a_freed_gpu_at_once_starts(on_kube, kube):
    kube.gpu("node-a", T4, 1)
    held = kube.hold("node-a", gpus=1)
    seen(on_kube, ["node-a"], "--gpu", "T4")
    held.delete()
    on_kube.submit("prompt", "true", **small("T4"))
    assert on_kube.finished("prompt")["status"] == "done"


def test_k5_a_quota_starts_no_command_and_is_named(on_kube, kube):
    # A pod that went there would take 30s to go, since no kubelet confirms its end.
    kube.add_node("third", taints=["simulated=true:PreferNoSchedule"])
    kube.quota(pods=2)
    seen(on_kube, ["node-a", "node-b", "third"])
    result = on_kube("apply", "-y", "-f", on_kube.task("trio", "echo ran", nodes=3, **small()))
    assert re.search(r"team.*pods=2", result.err)
    jobs = on_kube.api.get_run("trio")["jobs"]
    assert {each["started_at"] for job in jobs for each in job["job_submissions"]} == {None}
    assert jobs[0]["job_submissions"][-1]["status_message"] == "no capacity"
    until(lambda: pods(kube) == [])


def test_k6_a_waiting_task_starts_when_its_gpu_appears(on_kube, kube):
    on_kube.submit("patient", "true", **small("T4", **WAITS))
    assert "asks for gpu T4:1.., has A100:80GB:1" in on_kube.ok("why", "patient").out
    kube.gpu("node-b", T4, 1)
    on_kube.ok("wait", "patient")


def test_k6_a_pending_pod_shows_an_autoscaler_the_demand(tmp_path, rough_kube):
    labels = {"nvidia.com/gpu.product": T4}
    pool = {"name": "t4s", "max_nodes": 2, "cpu": 4, "memory": "16GB", "gpus": 1, "labels": labels}
    context = {"name": "lab", "autoscaling_pools": [pool], "scheduling_timeout": 1}
    with closing(KubeShell(tmp_path, rough_kube, contexts=[context])) as shell:
        shell.create_fleet()
        shell.submit("demand", "true", **small("T4"))
        until(lambda: "0/2 nodes are available" in shell.ok("ps").out)
        rough_kube.gpu("node-b", T4, 1)
        assert len(shell.finished("demand")["jobs"][0]["job_submissions"]) == 1
        until(lambda: pods(rough_kube) == [])


def test_k7_a_slice_is_never_a_whole_card(on_kube, kube):
    labels, sliced = {"nvidia.com/gpu.count": "4"}, {"nvidia.com/mig-1g.10gb": "7"}
    kube.add_node("mig", "NVIDIA-A100-SXM4-80GB", 3, labels=labels, allocatable=sliced)
    seen(on_kube, ["mig"], "--gpu", "A100:3")
    assert on_kube.offers("--gpu", "A100:4") == []


def test_a_whole_card_is_never_a_slice_that_has_the_same_model_label(on_kube, kube):
    labels = {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}
    kube.add_node(
        "shared", None, 4, labels=labels | {"cloud.google.com/gke-max-shared-clients-per-gpu": "4"}
    )
    kube.add_node("whole", None, 1, labels=labels)
    kube.hold("whole", gpus=1)
    seen(on_kube, ["shared"], "--gpu", "T4Shared")
    seen(on_kube, ["whole"], "--gpu", "T4")
    on_kube.submit("greedy", "true", **small("T4"))
    assert on_kube.finished("greedy")["latest_job_submission"]["status_message"] == "no capacity"


def test_l5_a_run_on_a_dead_node_can_be_stopped(on_kube, kube):
    on_kube.submit("doomed", "echo up", "sleep 900", stop_duration=1, **small(1))
    on_kube.printed("doomed", b"up")
    node = on_kube.api.get_run("doomed")["latest_job_submission"]["instance_name"]
    kube.crash(node)
    on_kube.api.stop_run("doomed")
    assert on_kube.finished("doomed")["status"] == "terminated"
    seen(on_kube, sorted({"node-a", "node-b"} - {node}))


def test_two_pods_get_their_files_and_add_up_their_numbers_across_a_killed_server(on_kube):
    commit(create_repo(on_kube.folder / "code"), {"sum.py": ALL_REDUCE.encode()})
    fields = {"nodes": 2, "repos": ["code:src"], "files": [on_kube.write("note", "hi\n")]}
    file = on_kube.task("pair", "cat note", "sleep 2", "python3 src/sum.py", **small(**fields))
    on_kube.ok("apply", "-yd", "-f", file)
    on_kube.printed("pair", b"hi")
    on_kube.kill_server()
    on_kube.ok("wait", "pair")
    assert [on_kube.output("pair", job) for job in (0, 1)] == [b"hi\n0 3\n", b"hi\n1 3\n"]


def test_output_is_whole_across_a_restart_of_the_api_server(on_kube, kube):
    on_kube.submit("steady", "for n in $(seq 60); do echo $n; sleep 0.1; done", "exit 7", **small())
    on_kube.printed("steady", b"1\n")
    kube.restart_api_server()
    assert on_kube.finished("steady")["latest_job_submission"]["exit_status"] == 7
    assert on_kube.output("steady").split() == [b"%d" % n for n in range(1, 61)]


def test_c3_variables_arrive_unchanged_and_nothing_in_them_runs(on_kube, kube):
    env = {"A": "two  words", "B": "x=y=z", "C": '"it\'s"', "D": "$HOME $(A) $$", "E": "`echo ran`"}
    own = " ".join(env.values())
    fields = small(env=env, image=kube.add_image("opinionated", OWN=own))
    command = 'printf "%s|" "$A" "$B" "$C" "$D" "$E" "$OWN"; echo'
    on_kube.submit("values", "sleep 2 &", command, **fields)
    on_kube.finished("values")
    assert on_kube.output("values").decode() == "|".join([*env.values(), own, "\n"])


def test_a1_a_secret_reaches_the_job_and_the_pull_and_nothing_else(on_kube, kube):
    on_kube.api.set_secret("KEY", "hunter2")
    secret = "${{ secrets.KEY }}"
    fields = small(env={"A": secret}, registry_auth={"username": "me", "password": secret})
    on_kube.submit("knows", "echo $A | tr a-z A-Z", "sleep 900", image=kube.image, **fields)
    assert on_kube.printed("knows", b"\n") == b"HUNTER2\n"
    (pod,) = pods(kube)
    pull_secret = pod["spec"]["imagePullSecrets"][0]["name"]
    decoded = '--output=go-template={{index .data ".dockerconfigjson" | base64decode}}'
    assert re.search("hunter2|bWU6aHVudGVyMg", kube.kubectl("get", "secret", pull_secret, decoded))

    file = on_kube.task("unpulled", "true", image="localhost/absent:lab", **fields)
    failed = on_kube("apply", "-y", "-f", file)
    assert "Could not pull localhost/absent:lab" in failed.err
    said = [failed.out, failed.err, on_kube.ok("ps", "-a", "--json").out, on_kube.ok("event").out]
    plan = on_kube.api.get_plan(on_kube.api.get_run("unpulled")["run_spec"])
    assert "hunter2" not in "".join([*said, json.dumps([plan, pod]), on_kube.home.log.read_text()])


def test_a_volume_keeps_what_a_job_wrote(on_kube, kube, tmp_path):
    disk = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "lab",
        "hostPath": {"path": str(tmp_path / "disk"), "type": "DirectoryOrCreate"},
    }
    kube.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "disk"}, "spec": disk})
    kube.on_mend(kube.request, "DELETE", "/api/v1/persistentvolumes/disk")
    text = "type: volume\nname: data\nbackend: kubernetes\nregion: lab\nsize: 1GB\n"
    text += "storage_class_name: lab"
    assert (
        'Volume "data" is active.'
        in on_kube.ok("apply", "-y", "-f", on_kube.write("v.yml", text)).out
    )
    until(lambda: "Bound" in kube.kubectl("get", "pvc"))
    for name, command in (("writes", "echo kept > /data/a"), ("reads", "cat /data/a")):
        on_kube.submit(name, command, **small(volumes=["data:/data"]))
        on_kube.finished(name)
    assert on_kube.output("reads") == b"kept\n"
    on_kube.ok("delete", "-y", "-f", "v.yml")
    until(
        lambda: (
            (on_kube.json("volume")["volumes"], kube.kubectl("get", "pvc", "-oname")) == ([], "")
        )
    )


def test_with_rights_in_one_namespace_it_works_and_says_what_it_lacks(tmp_path, kube):
    with closing(KubeShell(tmp_path, kube, kube.namespace_only_kubeconfig)) as shell:
        assert "nodes" in shell.create_fleet().out.partition('Cluster "lab": ')[2]
        shell.ok("apply", "-y", "-f", shell.task("blind", "true", **small(1)))
        choosy = shell("apply", "-y", "-f", shell.task("choosy", "true", **small("A100")))
        assert "its nodes must be seen or declared as a pool" in choosy.err


def test_a_cluster_that_cannot_be_used_is_named_and_leaves_the_others_working(tmp_path, kube):
    with closing(KubeShell(tmp_path, kube, contexts=["absent", "lab"])) as shell:
        shell.create_fleet()
        assert re.search(r'kube: Cluster "absent": .*context', shell.ok("fleet").out)
        shell.ok("apply", "-y", "-f", shell.task("fine", "true", **small()))


@pytest.mark.compat
@pytest.mark.skipif(not PEER.exists(), reason="`make test LABS=1` installs dstack")
def test_the_stock_client_reads_offers_and_runs_a_task(on_kube):
    home = on_kube.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())

    def dstack(*arguments):
        result = on_kube(*arguments, command=PEER / "dstack", env=env)
        assert result.status == 0, result.out
        return result.out

    assert "A100" in dstack("offer", "--group-by", "gpu", "--unallocated", "--full-offers")
    dstack("apply", "-y", "-d", "-f", on_kube.task("stock", "echo up", "sleep 900", **small(1)))
    on_kube.printed("stock", b"up")
    assert ("kubernetes" in dstack("ps"), "busy" in dstack("fleet")) == (True, True)


def test_a_reserved_node_is_avoided_and_a_lower_task_is_preempted(on_kube, kube):
    for node in ("node-a", "node-b"):
        kube.gpu(node, T4, 3)
    seen(on_kube, ["node-a", "node-b"], "--gpu", "T4:3")
    fleet = "type: fleet\nname: queued\nnodes: 0..\nqueue: {preemption: true}\n"
    on_kube.ok("apply", "-y", "-f", on_kube.write("queued.yml", fleet))

    def submit(name, gpus, **fields):
        on_kube.submit(name, "echo up", "sleep 900", **small(gpus, fleets=["queued"], **fields))

    def start(name, gpus, **fields):
        submit(name, gpus, **fields)
        on_kube.printed(name, b"up")
        return re.search(r"node-[ab]", on_kube("why", name).out)[0]

    try:
        reserved, other = start("low", 2, max_duration="1h"), start("other", 2)
        submit("large", 3)
        assert re.search(r"large .* within .*\(reserved\)", on_kube.ok("queue").out)
        assert start("little", 1) == other
        assert start("urgent", 3, priority=5) == reserved
        assert "waiting again, after a preemption" in on_kube("why", "low").out
    finally:
        on_kube.abort_runs()
        on_kube.ok("fleet", "delete", "-y", "queued")
