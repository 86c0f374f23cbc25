"""The machine's own Chromium, which is kept from calling anyone but loopback."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.shell import PATIENCE_SECONDS

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@contextlib.contextmanager
def open_browser():
    chromium = shutil.which("chromium")
    assert chromium, "Chromium is not installed: run `make labs`."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def open_page(browser, url, token=None, *, size=(1440, 900), **options):
    """With no history, and signed in at `url` if given a token. No script of it may fail."""
    kept = [{"origin": url, "localStorage": [{"name": "moorage.token", "value": token}]}]
    context = browser.new_context(
        base_url=url,
        viewport=dict(zip(("width", "height"), size, strict=True)),
        storage_state={"cookies": [], "origins": kept if token else []},
        **options,
    )
    with contextlib.closing(context):
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: _is_fault(message) and faults.append(message.text))
        yield page
        assert faults == []


def _is_fault(message):
    """A refused request is logged as an error too."""
    return message.type == "error" and not message.text.startswith("Failed to load resource")
