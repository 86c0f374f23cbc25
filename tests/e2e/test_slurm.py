"""Runs on a real Slurm, whose GPUs are only numbers in its settings."""

import re
from contextlib import closing

from tests.backends.launches import commit, create_repo
from tests.e2e.test_attach import check_inside
from tests.e2e.test_services import get, service, start, steady_requests
from tests.lab.slurm import NODES
from tests.support.shell import until
from tests.support.team import SlurmShell

WAITS = {"retry": {"on_events": ["no-capacity"]}}
AWKWARD = """a  b=c=d "it's" $HOME `echo ran`"""


def test_two_nodes_with_files_a_repo_a_secret_and_c3(on_slurm):
    commit(create_repo(on_slurm.folder / "code"), {"tracked": b"from the repo\n"})
    on_slurm.ok("secret", "set", "token", "hunter2")
    file = on_slurm.task(
        "pair",
        "sleep 2 &",
        'printf "%s\\n" "$AWKWARD" $TOKEN $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES',
        'cat $DSTACK_REPO_DIR/tracked sent "$DSTACK_MPI_HOSTFILE"',
        "for name in ${!DSTACK_*}; do echo \"$name=${!name//$'\\n'/,}\"; done",
        nodes=2,
        resources={"gpu": "A100:2"},
        env={"AWKWARD": AWKWARD, "TOKEN": "${{ secrets.token }}"},
        files=[on_slurm.write("sent", "a file\n")],
        repos=["code:repo"],
    )
    on_slurm.ok("apply", "-y", "-f", file)
    run = on_slurm.api.get_run("pair")
    for rank, node in enumerate(NODES):
        lines = on_slurm.output("pair", rank).decode().splitlines()
        hosts = [f"{address} slots=2" for address in NODES.values()]
        assert lines[:8] == [AWKWARD, "hunter2", node, "0,1", "from the repo", "a file", *hosts]
        found = dict(line.removeprefix("DSTACK_").split("=", 1) for line in lines[8:])
        assert found.pop("REPO_DIR") == f"{found.pop('WORKING_DIR')}/repo"
        assert all(found.pop(name) for name in ("MPI_HOSTFILE", "REPO_ID"))
        assert found == {
            "RUN_NAME": "pair",
            "RUN_ID": run["id"],
            "JOB_ID": run["jobs"][rank]["job_submissions"][-1]["id"],
            "NODES_NUM": "2",
            "NODE_RANK": str(rank),
            "MASTER_NODE_IP": NODES["labs2"],
            "NODES_IPS": ",".join(NODES.values()),
            "GPUS_PER_NODE": "2",
            "GPUS_NUM": "4",
        }
    assert re.search(r"(?s)slurm \(lab\).*labs2.*labs3", on_slurm.ok("ps", "-v").out)


def test_exec_ssh_scp_and_ports(on_slurm):
    check_inside(on_slurm)


def test_offers_and_an_image_without_an_engine(on_slurm, slurm):
    assert on_slurm.offers("--gpu", "1", "--cpu", "2..", "--memory", "8GB..") == [
        (node, 2, 8, ["A100"]) for node in NODES
    ]
    slurm.occupy("--nodelist=labs2", "--gres=gpu:1", "--cpus-per-task=3", "--mem=10G")
    slurm.drain("labs3")
    until(lambda: on_slurm.offers("--full-offers") == [("labs2", 8, 31, ["A100"] * 2)])
    assert on_slurm.offers("--full-offers", "--unallocated") == [("labs2", 5, 21, ["A100"])]
    assert on_slurm.offers("--gpu", "2", "--unallocated") == []
    refused = on_slurm("apply", "-y", "-f", on_slurm.task("boxed", "true", image=slurm.image))
    assert "neither Pyxis nor Apptainer" in refused.err


def test_a_pending_job_keeps_its_place_and_a_running_one_its_output_through_a_crash(
    on_slurm, slurm
):
    leave = slurm.occupy("--nodes=2", "--gres=gpu:2", "--time=90")
    on_slurm.submit("running", "echo before", "until [ -e ~/go ]; do sleep 0.1; done", "echo after")
    on_slurm.submit("patient", "echo ran", resources={"gpu": 1}, **WAITS)
    on_slurm.printed("running", b"before")
    # Slurm's reason is "Priority" if it first weighed the job beside the other one.
    reason = r"(nodes to come free \(Resources\)|ahead of it \(Priority\)).*expects it to start by"
    until(lambda: re.search(reason, on_slurm.ok("why", "patient").out))
    jobs = slurm.queue("%i %j")

    on_slurm.kill_server()
    until(lambda: "moorage-agent" not in slurm.exec(1, "ps", "-eo", "args"))
    on_slurm.start_server()
    hasty = on_slurm("apply", "-y", "-f", on_slurm.task("hasty", "true", resources={"gpu": 1}))
    assert "Slurm did not start the job within 3s" in hasty.out + hasty.err
    assert slurm.queue("%i %j") == jobs

    (slurm.home / "go").touch()
    leave()
    assert [on_slurm.finished(name)["status"] for name in ("running", "patient")] == ["done"] * 2
    assert [on_slurm.output(name) for name in ("running", "patient")] == [
        b"before\nafter\n",
        b"ran\n",
    ]


def test_no_request_fails_through_a_rolling_update(on_slurm):
    start(on_slurm, "v1 $PORT", replicas=2)
    assert len({get(on_slurm) for _ in range(4)}) == 2
    with steady_requests(on_slurm) as answers:
        on_slurm.ok("apply", "-y", "-f", service(on_slurm, "v2 $PORT", replicas=2))
    assert (set(answers), answers[-1]) == ({(200, "v1"), (200, "v2")}, (200, "v2"))


def test_a_wrong_key_partition_and_account(rough_slurm, tmp_path):
    """The lab keeps no accounts, so the refusal of one is put into the mouth of `sbatch`."""
    refusal = "Batch job submission failed: Invalid account or account/partition combination"
    rough_slurm.wrap("sbatch", f'case $* in *--account=*) echo "{refusal}" >&2; exit 1; esac')
    with closing(SlurmShell(tmp_path, rough_slurm)) as shell:
        shell.use_clusters(
            rough_slurm.cluster
            | {"name": "key", "private_key": {"path": str(rough_slurm.folder / "1/keys/ed25519")}},
            rough_slurm.cluster | {"name": "partition", "cpu_partitions": ["cpus"]},
            rough_slurm.cluster | {"name": "account", "account": "nobody"},
        )
        shell.create_fleet()
        said = {}
        for name in ("key", "partition", "account"):
            result = shell("apply", "-y", "-f", shell.task(name, "true", regions=[name]))
            said[name] = result.out + result.err
    assert 'refused the key for user "lab"' in said["key"]
    assert 'Slurm shows this user no partition "cpus"' in said["partition"]
    assert refusal in said["account"]
