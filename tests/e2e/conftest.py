from contextlib import closing

import pytest

from tests.support.team import TeamShell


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
