import functools
import uuid

import pytest

from moorage.agent.spool import Spool
from moorage.backends.hosts.local import connect_local
from moorage.backends.hosts.ssh import connect_ssh
from tests.backends import batch_jobs
from tests.backends.launches import end_all
from tests.backends.pods import connect_like_a_host, sweep
from tests.simulation.machine import Machine, hardware


@pytest.fixture(params=["local", "ssh", "simulated", "kubernetes", "batch"])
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
async def open_cluster(slurm, installation_id, tmp_path):
    """Opens a connection to the lab's Slurm, with any changes to its settings."""
    connect = functools.partial(batch_jobs.connect, slurm, installation_id, tmp_path / "pins.json")
    yield connect
    slurm.mend()
    await batch_jobs.sweep(connect, slurm)


@pytest.fixture
def batch(open_cluster):
    return functools.partial(batch_jobs.connect_like_a_host, open_cluster)
