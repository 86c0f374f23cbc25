from contextlib import closing

import pytest

from tests.backends.pods import objects_of
from tests.lab.hosts import Lab, open_lab
from tests.support.shell import until
from tests.support.team import CloudShell, KubeShell, SlurmShell, TeamShell


@pytest.fixture(scope="session")
def lab():
    """A second lab of hosts, since one worker would take too long over all the tests on hosts."""
    with open_lab(Lab(LAB_NAME="e2e", LAB_NET="10.232.2", LAB_PREFIX="labe")) as lab:
        yield lab


@pytest.fixture(scope="session")
def lasting_team(lab, tmp_path_factory):
    shell = TeamShell(tmp_path_factory.mktemp("team"), lab, host_grace_period=5)
    with closing(shell.start_server()):
        yield shell


@pytest.fixture
def team(lasting_team, lab, tmp_path):
    """An empty folder, and a server that has no fleet of the lab's hosts yet."""
    lasting_team.folder = tmp_path
    yield lasting_team
    lab.mend()
    lasting_team.remove_fleets()


@pytest.fixture(scope="session")
def lasting_cluster(kube, tmp_path_factory):
    with closing(KubeShell(tmp_path_factory.mktemp("kube"), kube, scheduling_timeout=3)) as shell:
        shell.create_fleet()
        yield shell


@pytest.fixture
def on_kube(lasting_cluster, kube, tmp_path):
    """An empty folder, and a server on the lab's cluster. No pod or secret may be left after it."""
    lasting_cluster.folder = tmp_path
    yield lasting_cluster
    kube.mend()
    lasting_cluster.abort_runs()
    until(lambda: objects_of(kube) == [])


@pytest.fixture(scope="session")
def lasting_hpc(slurm, tmp_path_factory):
    with closing(SlurmShell(tmp_path_factory.mktemp("hpc"), slurm, scheduling_timeout=3)) as shell:
        shell.create_fleet()
        yield shell


@pytest.fixture
def on_slurm(lasting_hpc, slurm, tmp_path):
    """An empty folder, and a server on the lab's Slurm. No job may be left in `squeue` after it."""
    lasting_hpc.folder = tmp_path
    yield lasting_hpc
    lasting_hpc.abort_runs()
    slurm.mend()
    assert slurm.queue() == []


@pytest.fixture
def on_aws(rough_aws, tmp_path):
    """A new server on the lab's account. Deleting its fleets must leave no instance of ours.

    A server remembers refusals, so tests don't share one.
    """
    with closing(CloudShell(tmp_path, rough_aws).start_server()) as shell:
        yield shell
        rough_aws.mend()
        shell.remove_fleets()
        until(lambda: not any(each.is_ours for each in rough_aws.alive()))
