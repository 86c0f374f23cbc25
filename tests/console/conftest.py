import pytest

from moorage.client.connection import Connection
from tests.support.browser import open_browser, open_page
from tests.support.showroom import open_showroom


@pytest.fixture(scope="package")
def browser():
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
def showroom():
    with open_showroom() as url:
        yield url


@pytest.fixture
def team_page(browser, showroom):
    """Signed in as ann, to a server with simulated hosts that no test may change."""
    with open_page(browser, showroom, "token of ann") as page:
        yield page
