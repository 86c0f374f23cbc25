"""Pictures of the console, with a made-up team on simulated hosts.

python -m scripts.screenshots                     the README's
python -m scripts.screenshots FOLDER VIEW...      each view in light, in dark and on a phone
"""

import re
import sys
from pathlib import Path

from tests.support.browser import open_browser, open_page
from tests.support.showroom import open_showroom

LOOKS = {
    "light": {"color_scheme": "light"},
    "dark": {"color_scheme": "dark"},
    "phone": {"size": (390, 844)},
}


def main(folder: str | None = None, *views: str) -> None:
    shots = [(Path("docs/console.png"), "", {"size": (1440, 1010), "device_scale_factor": 1.5})]
    if folder:
        named = ((re.sub(r"\W+", "-", view) or "capacity", view) for view in views)
        shots = [
            (Path(folder, f"{n}-{look}.png"), v, LOOKS[look]) for n, v in named for look in LOOKS
        ]
    with open_showroom() as url, open_browser() as browser:
        for file, view, options in shots:
            with open_page(browser, url, "token of ann", **options) as page:
                page.goto(f"/p/main/{view}")
                page.wait_for_selector("h1")
                page.wait_for_selector(".loading", state="detached")
                page.wait_for_timeout(700)
                page.screenshot(path=file, full_page=bool(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
