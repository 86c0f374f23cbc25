"""A real job's 100 MB of coloured output, in the web console."""

from functools import partial

from benchmarks.console import APPEARS
from benchmarks.figures import Figure, medians, ms, seconds
from benchmarks.local import new_shell
from moorage.client.connection import Connection
from moorage.model.hardware import MIB
from tests.support.browser import open_browser, open_page

LINE = "\x1b[32mINFO\x1b[0m step 1200/4000  loss \x1b[1m1.2345\x1b[0m  lr 3.0e-04  41.2k tok/s"
PRINT_END = r"printf '\n\033[4mthe end\033[0m\n'"
PRINT = f"yes '{LINE}' | head -c 100000000; {PRINT_END}"
THE_END = ".output-screen .underline"


def open_seconds(browser, url, token, run):
    """From the start of navigation, with nothing cached, until the last line has been painted."""
    with open_page(browser, url, token) as page:
        page.goto(f"/p/main/runs/{run}", wait_until="commit")
        took = page.evaluate(APPEARS, THE_END)
        line, screen = (page.locator(each).bounding_box() for each in (THE_END, ".output-screen"))
        assert 0 < line["y"] - screen["y"] < screen["height"]
        return took


def followed_heap_bytes(page, shell):
    """Once all of it has gone through the page, which skips nothing of a job that still runs."""
    gate = shell.folder / "go"
    shell.submit("followed", f"until [ -e {gate} ]; do sleep 0.1; done", PRINT, "sleep 300")
    with page.expect_request(lambda request: '"follow":true' in (request.post_data or "")):
        page.goto("/p/main/runs/followed")
    gate.touch()
    page.evaluate(APPEARS, THE_END)
    session = page.context.new_cdp_session(page)
    session.send("HeapProfiler.collectGarbage")
    return session.send("Runtime.getHeapUsage")["usedSize"]


def search(page):
    page.get_by_label("Search the output").fill("the end")
    page.keyboard.press("Enter")
    page.evaluate(APPEARS, ".output-matches li")


def measure():
    with open_browser() as browser, new_shell() as shell:
        runs = {"long": PRINT, "short": PRINT_END}
        for name, command in runs.items():
            shell.submit(name, command)
            shell.finished(name)
        url = Connection(shell.home, None).post("/api/console/get_addresses", {})["console_url"]
        token = shell.home.token.read_text()
        took, least = medians(7, *(partial(open_seconds, browser, url, token, run) for run in runs))
        beside = f"one line {ms(least)}"
        yield Figure("A 100 MB log opens at its end", ms(took), beside, "< 1 s", took < 1)
        with open_page(browser, url, token) as page:
            heap = followed_heap_bytes(page, shell)
            yield Figure("The page's heap after following 100 MB", f"{heap / MIB:.0f} MiB")
            yield Figure("Searching all of it", ms(seconds(lambda: search(page))))
