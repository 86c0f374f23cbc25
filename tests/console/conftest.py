import os
from contextlib import closing, nullcontext

import pytest

from moorage.client.connection import Connection
from tests.support.browser import open_browser, open_page
from tests.support.network import own_network
from tests.support.shell import Shell
from tests.support.showroom import open_showroom


@pytest.fixture(scope="package")
def steady_network():
    """Chromium drops its requests when an interface comes or goes, as those of root's labs do."""
    with own_network() if os.geteuid() == 0 else nullcontext():
        yield


@pytest.fixture(scope="package")
def lasting_shell(steady_network, tmp_path_factory):
    """In place of the session's, whose server the browser could not reach."""
    with closing(Shell(tmp_path_factory.mktemp("shell")).start_server()) as shell:
        yield shell


@pytest.fixture(scope="package")
def browser(steady_network):
    """It keeps an event loop running, so it is closed before any asynchronous test begins."""
    with open_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, moorage):
    """Signed in to the embedded server of `moorage`, which runs real jobs."""
    url = Connection(moorage.home, None).post("/api/console/get_addresses", {})["console_url"]
    with open_page(browser, url, moorage.home.token.read_text()) as page:
        yield page


@pytest.fixture(scope="package")
def showroom(steady_network):
    with open_showroom() as url:
        yield url


@pytest.fixture
def team_page(browser, showroom):
    """Signed in as ann, to a server with simulated hosts that no test may change."""
    with open_page(browser, showroom, "token of ann") as page:
        yield page
