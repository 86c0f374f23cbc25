"""Every field of a run, on every kind of backend, takes effect or is refused by name.

Here an effect is what reaches the backend or decides placement. That each backend acts on what it
is given is for its own tests.
"""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.errors import SpecError
from moorage.spec.fleet import Fleet
from moorage.spec.service import Service
from moorage.spec.task import Task
from tests.simulation.cluster import SimulatedBatchSystem, node
from tests.simulation.machine import hardware
from tests.simulation.world import simulated

BACKENDS = ("local", "ssh", "kubernetes", "slurm", "aws")
CLUSTERS, ALL = ("kubernetes", "slurm"), BACKENDS
SERVICE, DEV = {"port": 80}, {"type": "dev-environment"}
IN_IMAGE = {"image": "base"}
LOGIN = {"username": "u", "password": "p"}
IDLE_GPU = {"min_gpu_utilization": 5, "time_window": "5m"}

# A value, the backends that refuse it, and the fields that go with it. Elsewhere the job differs.
REACH_THE_JOB = {
    "image": ("other", (), {}),
    "python": ("3.12", (), {}),
    "nvcc": (True, ("local",), {}),
    "docker": (True, ("slurm",), {}),
    "privileged": (True, ("slurm",), IN_IMAGE),
    "user": ("ada", ("slurm",), IN_IMAGE),
    "registry_auth": (LOGIN, (), IN_IMAGE),
    "entrypoint": ("env -i", (), IN_IMAGE),
    "shell": ("/bin/zsh", (), {}),
    "working_dir": ("/there", (), {}),
    "env": ({"A": "1"}, (), {}),
    "resources": ({"gpu": 1, "shm_size": "1GB"}, ("slurm",), IN_IMAGE),
    "volumes": (["/host:/data"], (), IN_IMAGE),
    "commands": (["echo other"], (), {}),
    "tags": ({"team": "ml"}, (), {}),
    "max_duration": (600, (), {}),
    "stop_duration": (7, (), {}),
    "port": (81, (), SERVICE),
    "replicas": (2, (), SERVICE),
    "nodes": (2, ("local",), {}),
    "ide": ("zed", (), DEV),
    "init": (["echo init"], (), DEV),
    "setup": (["echo setup"], (), DEV),
    "dstack": (True, ALL, {}),
    "home_dir": ("/home/ada", ALL, {}),
    "backend_options": ([{"type": "vastai"}], ALL, {}),
    "version": ("1.0", ALL, DEV | {"ide": "zed"}),
    "gateway": ("edge", ALL, SERVICE),
    "https": (True, ALL, SERVICE),
    # Each of these rules out all that there is.
    "backends": (["gcp"], ALL, {}),
    "regions": (["mars"], ALL, {}),
    "availability_zones": (["mars-a"], ALL, {}),
    "instance_types": (["huge"], ALL, {}),
    "reservation": ("cr-0", ALL, {}),
    "spot_policy": ("spot", ALL, {}),
    "fleets": (["nowhere"], ALL, {}),
    "instances": (["nobody-0"], ALL, {}),
}

# These act in the server or the client, alike for every backend. Each is named in a test there.
ACT_ELSEWHERE = {
    "name": "e2e/test_apply.py",
    "files": "e2e/test_code.py",
    "repos": "e2e/test_code.py",
    "single_branch": "e2e/test_dev_environments.py",
    "groups": "control/test_gangs.py",
    "ports": "e2e",
    "priority": "control/test_runs.py",
    "retry": "control/test_runs.py",
    "schedule": "control/test_runs.py",
    "matrix": "control/test_sweeps.py",
    "max_parallel": "control/test_sweeps.py",
    "after": "control/test_pipelines.py",
    "startup_order": "control/test_gangs.py",
    "stop_criteria": "control/test_gangs.py",
    "max_price": "control/test_clouds.py",
    "idle_duration": "control/test_cloud_fleets.py",
    "inactivity_duration": "control/test_dev_environments.py",
    "scaling": "control/test_scaling.py",
    "probes": "control/test_services.py",
    "model": "server/proxy",
    "auth": "server/proxy",
    "strip_prefix": "server/proxy",
    "rate_limits": "server/proxy",
}
NEED_HOSTS = {"utilization_policy": IDLE_GPU, "creation_policy": "reuse"}


async def set_up(world, backend):
    nodes = (node("a"), node("b"))
    if backend == "local":
        world.machines["local"].hardware = hardware(8, gpus=1)
        await world.pass_time(61)
    elif backend == "ssh":
        await world.add_fleet("lab", 2, gpus=1, placement="cluster")
    elif backend == "kubernetes":
        await world.add_cluster(*nodes, placement="cluster")
    elif backend == "slurm":
        slurm = await world.add_cluster(*nodes, kind=SimulatedBatchSystem, placement="cluster")
        slurm.lacking = dict.fromkeys(("user", "privileged", "docker", "shm_size"), "it needs root")
        await world.control.refresh_offers(world.caller.project.id, None)
    else:
        await world.add_cloud(placement="cluster", idle_duration=0)


async def outcome(world, fields):
    """What the backend was given, less the ids; or else the words of the refusal."""
    before = {name for machine in world.machines.values() for name in machine.jobs}
    try:
        await world.submit("run", *fields.pop("commands", ["echo $PORT; sleep 60"]), **fields)
    except SpecError as refusal:
        return str(refusal)
    await world.pass_time(30)
    jobs = [j for m in world.machines.values() for name, j in m.jobs.items() if name not in before]
    answer = await world.why("run")
    await world.stop("run")
    await world.pass_time(30)
    given = [replace(job.launch, attempt_id="", peers=(), env=_own(job.launch.env)) for job in jobs]
    return given or "\n".join((answer.summary, *answer.details))


def _own(env):
    return {name: value for name, value in env.items() if not name.startswith("DSTACK_")}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
@simulated
async def test_each_field_changes_the_job_or_is_refused_by_name(world, backend):
    await set_up(world, backend)
    found, expected = {}, {}
    for field, (value, refusing, beside) in REACH_THE_JOB.items():
        plain, changed = [await outcome(world, beside | own) for own in ({}, {field: value})]
        expected[field] = "refused" if backend in refusing else "effect"
        if isinstance(changed, str):
            names = {"nodes": "node", "resources": "shm_size"}.get(field, field)
            found[field] = "refused" if names in changed else changed
        else:
            found[field] = "effect" if changed != plain else "ignored"
    assert found == expected


@pytest.mark.parametrize("backend", CLUSTERS)
@pytest.mark.parametrize(("field", "value"), NEED_HOSTS.items())
@simulated
async def test_a_cluster_refuses_by_name_what_needs_hosts(world, backend, field, value):
    await set_up(world, backend)
    assert field in await outcome(world, {field: value, "resources": {"gpu": 1}})


def test_no_field_of_a_run_is_left_out():
    every = {field for kind in (Task, Service, DevEnvironment) for field in kind.model_fields}
    assert every - {"type"} == {*REACH_THE_JOB, *ACT_ELSEWHERE, *NEED_HOSTS}
    for field, place in ACT_ELSEWHERE.items():
        path = Path(__file__).parents[1] / place
        texts = (file.read_text() for file in ([path] if path.is_file() else path.glob("*.py")))
        assert any(re.search(rf"\b{field}\b", text) for text in texts), field


# A value, and the kinds of fleet that refuse it. The others' tests show what it does.
OF_FLEETS = {
    "nodes": (1, ("ssh", *CLUSTERS)),
    "resources": ({"cpu": 2}, ("ssh",)),
    "env": ({"A": "1"}, (*CLUSTERS, "aws")),
    "placement": ("cluster", ()),
    "blocks": (2, CLUSTERS),
    "runtime": ("process", ("kubernetes",)),
    "queue": (True, ()),
    "backends": (["gcp"], ALL),
    "regions": (["mars"], ALL),
    "availability_zones": (["east-a"], ("ssh", *CLUSTERS)),
    "instance_types": (["small"], ("ssh", *CLUSTERS)),
    "reservation": ("cr-1", ("ssh", *CLUSTERS)),
    "spot_policy": ("spot", ("ssh", *CLUSTERS)),
    "max_price": (1, ("ssh",)),
    "retry": (True, ("ssh",)),
    "idle_duration": (60, ("ssh",)),
    "tags": ({"team": "ml"}, ("ssh", *CLUSTERS)),
    "backend_options": ([{"type": "vastai"}], ALL),
}


@pytest.mark.parametrize("backend", BACKENDS[1:])
@simulated
async def test_each_field_of_a_fleet_is_accepted_or_refused_by_name(world, backend):
    assert {*OF_FLEETS, "type", "name", "ssh_config"} == set(Fleet.model_fields)
    await set_up(world, backend)
    refused = set()
    for number, (field, (value, _)) in enumerate(OF_FLEETS.items()):
        try:
            if backend == "ssh":
                await world.add_fleet(f"f{number}x", 1, **{field: value})
            else:
                await world.apply_cloud_fleet(
                    **{"nodes": "0..", "name": f"f{number}x", field: value}
                )
        except SpecError as refusal:
            refused |= {problem.path[0] for problem in refusal.problems}
    assert refused == {field for field, (_, refusing) in OF_FLEETS.items() if backend in refusing}
