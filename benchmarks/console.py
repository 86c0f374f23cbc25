"""The web console, in Chromium on the same machine."""

import gzip
import re

from benchmarks.figures import Figure, medians, ms, seconds
from benchmarks.local import new_shell
from moorage.client.connection import Connection
from moorage.server.console.site import STATIC
from tests.support.browser import open_browser, open_page
from tests.support.showroom import open_showroom

APPEARS = """selector => new Promise((resolve) => {
  const look = () => document.querySelector(selector)
    ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now() / 1000)))
    : setTimeout(look, 5);
  look();
})"""


def first_page_seconds(browser, url):
    """From the start of navigation, with nothing cached, until the nodes have been painted."""
    with open_page(browser, url, "token") as page:
        page.goto("/p/main", wait_until="commit")
        took = page.evaluate(APPEARS, ".tile")
        assert page.locator(".tile").count() == 1000
        return took


def update_seconds(page, shell):
    def submit_and_see():
        shell.submit("seen", "sleep 300")
        page.evaluate(APPEARS, "[title*=seen]")

    took = seconds(submit_and_see)
    shell.abort_runs()
    page.get_by_title(re.compile("seen")).wait_for(state="detached")
    return took


def measure():
    size = sum(len(gzip.compress(file.read_bytes(), 5)) for file in STATIC.rglob("*.js"))
    yield Figure("All script, compressed", f"{size / 1000:.0f} KB", "", "< 300 KB", size < 300_000)
    with open_browser() as browser:
        with open_showroom("large") as url:
            (took,) = medians(7, lambda: first_page_seconds(browser, url))
        what = "The first page, with 1,000 nodes and 1,100 active runs"
        yield Figure(what, ms(took), "", "< 1 s", took < 1)

        with new_shell() as shell:
            url = Connection(shell.home, None).post("/api/console/get_addresses", {})["console_url"]
            with open_page(browser, url, shell.home.token.read_text()) as page:
                page.goto("/p/main")
                (took,) = medians(9, lambda: update_seconds(page, shell))
        yield Figure("A submission shows on the first page", ms(took), "", "< 1 s", took < 1)
