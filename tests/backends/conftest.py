import functools
import uuid
from dataclasses import replace

import pytest

from moorage.agent.spool import Spool
from moorage.backends.executor import Container
from moorage.backends.hosts.local import connect_local
from moorage.backends.hosts.ssh import connect_ssh
from tests.backends import batch_jobs
from tests.backends.hosts.engines import open_host, open_rootless_host
from tests.backends.launches import end_all
from tests.backends.places import Place
from tests.backends.pods import connect_like_a_host, sweep
from tests.simulation.machine import Machine, hardware


@pytest.fixture(params=["local", "simulated", "kubernetes", "batch"])
def connect(request):
    """Opens a new connection to one place. Each parameter names the fixture of a backend."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def executor(connect):
    async with connect() as executor:
        yield executor


@pytest.fixture
def state_folder(tmp_path):
    return tmp_path / "agent"


@pytest.fixture
async def local(state_folder):
    yield functools.partial(connect_local, state_folder)
    spools = map(Spool, state_folder.glob("spools/*"))
    if not all(any(fact["kind"] == "ended" for fact in each.read_facts()) for each in spools):
        async with connect_local(state_folder) as executor:
            await end_all(executor)


@pytest.fixture
def installation_id():
    return str(uuid.uuid4())


@pytest.fixture
async def ssh(lab, installation_id):
    connect = functools.partial(connect_ssh, [lab.login(3)], installation_id)
    yield connect
    async with connect() as executor:
        await end_all(executor)


@pytest.fixture
def simulated():
    return Machine(hardware()).connect


@pytest.fixture
async def kubernetes(kube, installation_id):
    yield functools.partial(connect_like_a_host, kube, installation_id)
    await sweep(kube, installation_id)


@pytest.fixture
def process(local):
    return Place(local)


@pytest.fixture
def ssh_process(ssh):
    return Place(ssh)


@pytest.fixture
def pod(kubernetes):
    return Place(kubernetes, is_on_host_network=False, has_half_close=False)


@pytest.fixture
async def docker(rough_lab):
    async with open_host(rough_lab, "docker") as host:
        yield Place(host.connect, Container(rough_lab.image))


@pytest.fixture
def docker_bridge(docker):
    return Place(docker.connect, replace(docker.container, host_network=False), False)


@pytest.fixture
async def podman_bridge(rough_lab):
    async with open_host(rough_lab, "podman") as host:
        yield Place(host.connect, Container(rough_lab.image, host_network=False), False)


@pytest.fixture
async def rootless_bridge(rough_lab):
    async with open_rootless_host(rough_lab) as host:
        yield Place(host.connect, Container(host.lab.image, host_network=False), False)


@pytest.fixture
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def batch_process(batch):
    return Place(batch)


@pytest.fixture
async def open_cluster(slurm, installation_id, tmp_path):
    """Opens a connection to the lab's Slurm, with any changes to its settings."""
    connect = functools.partial(batch_jobs.connect, slurm, installation_id, tmp_path / "pins.json")
    yield connect
    slurm.mend()
    await batch_jobs.sweep(connect, slurm)


@pytest.fixture
def batch(open_cluster):
    return functools.partial(batch_jobs.connect_like_a_host, open_cluster)
