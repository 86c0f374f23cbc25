import os
from contextlib import closing

import pytest

from tests.support.shell import Shell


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
