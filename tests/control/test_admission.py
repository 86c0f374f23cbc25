"""Every field of a task takes effect, or is refused by name."""

import pytest

from moorage.spec.errors import SpecError
from moorage.spec.task import Task
from tests.simulation.world import simulated

ACCEPTED = {
    "ports": [80],
    "type": "task",
    "python": "3.12",
    "shell": "sh",
    "working_dir": "/data",
    "env": {"A": "$${{ text }}"},
    "resources": {"gpu": "amd:0..", "cpu": "x86"},
    "single_branch": False,
    "priority": 3,
    "nodes": 1,
    "backends": ["aws", "remote"],
    "regions": ["local"],
    "availability_zones": ["a"],
    "instance_types": ["local"],
    "spot_policy": "auto",
    "max_price": 1,
    "retry": True,
    "idle_duration": "1h",
    "tags": {"team": "a"},
    "fleets": ["main/local", "absent"],
    "creation_policy": "reuse",
    "max_duration": "1h",
    "stop_duration": "off",
    "startup_order": "master-first",
    "stop_criteria": "master-done",
    "schedule": {"cron": "0 0 * * *"},
}
REFUSED = {
    "nvcc": {"nvcc": True},
    "privileged": {"privileged": True},
    "user": {"user": "root"},
    "entrypoint": {"entrypoint": "sh", "docker": True},
    "registry_auth": {"registry_auth": {"username": "a", "password": "b"}},
    "registry_auth.password": {
        "image": "a",
        "registry_auth": {"username": "a", "password": "${{ secrets.ABSENT }}"},
    },
    "resources.shm_size": {"resources": {"shm_size": "1GB"}},
    "resources": {"resources": {"gpu": 1}, "groups": [{"commands": ["ls"]}]},
    "nodes": {"nodes": 10**9},
    "instances[0]": {"instances": ["local-1"]},
    "utilization_policy": {"utilization_policy": {"min_gpu_utilization": 1, "time_window": "5m"}},
    "volumes": {"volumes": ["/data:/data"]},
    "volumes[0]": {"image": "a", "volumes": ["data:/data"]},
    "dstack": {"dstack": True},
    "after[0]": {"after": ["absent"]},
    "matrix": {"matrix": {"A": list(range(1000))}, "max_parallel": 1, "nodes": 100},
    "reservation": {"reservation": "r"},
    "backend_options": {"backend_options": [{"type": "vastai"}]},
    "setup": {"setup": ["ls"]},
    "home_dir": {"home_dir": "/home"},
    "backends": {"backends": ["aws"]},
    "fleets[0]": {"fleets": ["other/local"]},
    "env.A": {"env": ["A"]},
    "env.B": {"env": {"B": "${{ nothing.X }}"}},
    "files": {"files": ["never-uploaded"]},
    "repos": {"repos": ["https://git.example/never-initialized"]},
}


def test_no_field_is_left_out_here():
    covered = {*ACCEPTED, *(field for fields in REFUSED.values() for field in fields)}
    assert Task.model_fields.keys() - covered == {"name", "commands"}


@simulated
async def test_accepts(world):
    assert (await world.submit("full", **ACCEPTED)).status == "pending"


@pytest.mark.parametrize(("field", "fields"), REFUSED.items(), ids=list(REFUSED))
@simulated
async def test_refuses(world, field, fields):
    with pytest.raises(SpecError) as refusal:
        await world.submit("refused", **fields)
    assert [problem.field for problem in refusal.value.problems] == [field]
