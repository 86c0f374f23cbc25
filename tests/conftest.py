import gc
import os
import re
from contextlib import closing

import pytest

from tests.lab.aws import open_aws
from tests.lab.hosts import open_lab
from tests.lab.kube import open_kube
from tests.lab.postgres import open_postgres
from tests.lab.slurm import open_slurm
from tests.support.shell import Shell

LAB_FIXTURES_BY_MARKER = {"aws": "aws", "hosts": "lab", "kubernetes": "kube", "slurm": "slurm"}


@pytest.hookimpl(tryfirst=True)  # Both `-m` and xdist read the markers in this same hook.
def pytest_collection_modifyitems(config, items):
    for item in items:
        fixtures = _fixtures_of(item)
        if "ec2" in fixtures:
            item.add_marker(pytest.mark.xdist_group("aws"))  # moto takes seconds to start.
        if "dstack_attached" in fixtures:
            # Two such clients at once may both choose local port 10999, and one then gets no logs.
            item.add_marker(pytest.mark.xdist_group("tunnels"))
        for marker, fixture in LAB_FIXTURES_BY_MARKER.items():
            if item.get_closest_marker(marker) or fixture in fixtures:
                item.add_marker(marker)
                has_second_lab = marker == "hosts" and item.nodeid.startswith("tests/e2e/")
                item.add_marker(pytest.mark.xdist_group("e2e" if has_second_lab else marker))
                _skip_unless_asked(item, marker, config)
        if "postgres" in fixtures:
            item.add_marker("postgres")
        if "browser" in fixtures:
            item.add_marker("browser")
            item.add_marker(pytest.mark.xdist_group("browser"))
        for marker in ("browser", "compat", "postgres"):
            if item.get_closest_marker(marker):
                _skip_unless_asked(item, marker, config)


def _skip_unless_asked(item, marker, config):
    is_named = re.search(rf"\b{marker}\b", config.option.markexpr)
    if os.environ.get("LABS") != "1" and not is_named:
        reason = f"needs what `make test LABS=1` installs, as root ({marker})"
        item.add_marker(pytest.mark.skip(reason=reason))


def _fixtures_of(item):
    names = list(item.fixturenames)
    if "request" in names and hasattr(item, "callspec"):
        # A parameter may name a fixture, for `request.getfixturevalue`.
        names += [value for value in item.callspec.params.values() if isinstance(value, str)]
    for name in names:
        for fixture in item.session._fixturemanager.getfixturedefs(name, item) or ():
            names += [needed for needed in fixture.argnames if needed not in names]
    return names


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through every module and test again.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """An idle lab uses CPU, so a worker ends its session's fixtures when it leaves a group."""
    is_worker = hasattr(item.config, "workerinput")
    if is_worker and nextitem and _groups_of(item) - _groups_of(nextitem):
        return item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return None


def _groups_of(item):
    return {mark.args[0] for mark in item.iter_markers("xdist_group")}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With LABS=1 all that the tests need was installed, so a skip would hide a fault."""
    report = yield
    if report.skipped and os.environ.get("LABS") == "1" and "corpus" not in report.nodeid:
        report.outcome = "failed"
        report.longrepr = f"LABS=1 allows no skip: {report.longrepr[2]}"
    return report


@pytest.fixture
def fresh(tmp_path):
    """A shell whose home no server has used yet."""
    with closing(Shell(tmp_path)) as shell:
        yield shell


@pytest.fixture(scope="session")
def lasting_shell(tmp_path_factory):
    with closing(Shell(tmp_path_factory.mktemp("shell")).start_server()) as shell:
        yield shell


@pytest.fixture
def moorage(lasting_shell, tmp_path):
    """An empty folder, and a running embedded server that has no unfinished runs."""
    lasting_shell.folder = tmp_path
    yield lasting_shell
    lasting_shell.abort_runs()


@pytest.fixture(scope="session")
def lab():
    """Whatever connects to it must depend on this fixture, so that it stops before the lab does."""
    with open_lab() as lab:
        yield lab


@pytest.fixture
def rough_lab(lab):
    """The lab, for a test that cuts, turns off or alters hosts. They are mended afterwards."""
    yield lab
    lab.mend()


@pytest.fixture(scope="session")
def kube():
    """A real Kubernetes. As with `lab`, whatever connects to it must depend on this fixture."""
    with open_kube() as kube:
        yield kube


@pytest.fixture
def rough_kube(kube):
    """The cluster, for a test that adds, loads or crashes nodes. It is mended afterwards."""
    yield kube
    kube.mend()


@pytest.fixture(scope="session")
def slurm():
    """A real Slurm. As with `lab`, whatever connects to it must depend on this fixture."""
    with open_slurm() as slurm:
        yield slurm


@pytest.fixture
def rough_slurm(slurm):
    """The cluster, for a test that drains, loads or alters it. It is mended afterwards."""
    yield slurm
    slurm.mend()


@pytest.fixture(scope="session")
def aws():
    """An account whose launches boot real hosts. As with `lab`, its users must depend on it."""
    with open_aws() as aws:
        yield aws


@pytest.fixture
def rough_aws(aws):
    """The account, with no instances or faults left after the test."""
    yield aws
    aws.reset()


@pytest.fixture
def ec2():
    """A new account with the same controls, whose instances are only records. It needs no root."""
    from tests.lab.aws_moto import Account

    account = Account()
    yield account
    account.mend()


@pytest.fixture(scope="session")
def postgres():
    with open_postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(params=[None, "postgres_url"], ids=["sqlite", "postgres"])
def database_url(request):
    """Of an empty database of each kind."""
    return request.param and request.getfixturevalue(request.param)
