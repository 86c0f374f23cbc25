"""Signing in, and keeping users' pages out."""

import re
import sys
from urllib.parse import urlsplit

from playwright.sync_api import expect

from moorage.client.connection import Connection
from tests.support.browser import open_page
from tests.support.shell import until

# What a service's page might try, to act as whoever looks at it.
PAGE = """<!doctype html><body><script type="module">
const console = "CONSOLE";
const outcome = (attempt) => attempt().then((got) => got || "nothing", () => "refused");
const frame = Object.assign(document.createElement("iframe"), { src: console });
await new Promise((loaded) => document.body.append(Object.assign(frame, { onload: loaded })));
const stop = (origin, options) => fetch(`${origin}/api/project/main/runs/stop`, {
  method: "POST", credentials: "include", ...options,
  body: '{"runs_names": ["site"], "abort": true}',
});
window.outcomes = {
  storage: await outcome(async () => localStorage.getItem("moorage.token") || document.cookie),
  frame: await outcome(async () => frame.contentWindow.localStorage.getItem("moorage.token")),
  opener: await outcome(async () => opener?.location.href),
  own_origin: await outcome(async () => (await stop("")).status),
  console_origin: await outcome(async () => (await stop(console)).status),
  blindly: await outcome(async () => (await stop(console, { mode: "no-cors" })).status),
};
</script>"""


def test_the_link_signs_in_once_and_a_token_does_until_it_ends(browser, moorage):
    link = moorage.ok("ui", env={"BROWSER": "true"}).out.strip()
    token, origin = moorage.home.token.read_text(), link.partition("/p/")[0]
    assert token not in link
    with open_page(browser, origin) as page:
        asked = []
        page.on("request", lambda request: asked.append(urlsplit(request.url).netloc))
        page.goto(link)
        expect(page.get_by_role("region", name="fleet local")).to_be_visible()
        assert (page.url, set(asked)) == (f"{origin}/p/main", {urlsplit(origin).netloc})

    ask = Connection(moorage.home, None).post
    visitor = ask("/api/users/create", {"username": "visitor"})["creds"]["token"]
    with open_page(browser, origin) as page:
        page.goto(link)
        expect(page.get_by_role("alert")).to_contain_text("has been used or has expired")
        for typed in ("guess", visitor):
            page.get_by_label("Your token").fill(typed)
            page.keyboard.press("Enter")
        expect(page.get_by_role("alert").first).to_contain_text('There is no project "main"')
        page.goto("/")
        expect(page.get_by_text("You are in no project yet.")).to_be_visible()
        member = {"username": "visitor", "project_role": "user"}
        ask("/api/projects/main/add_members", {"members": [member]})
        page.reload()
        expect(page.get_by_role("heading", name="Capacity")).to_be_visible()
        ask("/api/users/delete", {"users": ["visitor"]})
        expect(page.get_by_role("heading", name="Sign in to Moorage")).to_be_visible()


def test_a_services_page_cannot_act_as_the_viewer(page, moorage):
    urls = Connection(moorage.home, None).post("/api/console/get_addresses", {})
    moorage.write("index.html", PAGE.replace("CONSOLE", urls["console_url"]))
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 -d {moorage.folder} $PORT"
    path = moorage.submit("site", serve, type="service", port=8000, auth=False)["service"]["url"]
    until(lambda: moorage.api.get_run("site")["service"]["replicas_ready"])

    page.goto("/")
    expect(page.get_by_role("link", name=re.compile("site"))).to_be_visible()
    assert page.request.get(path).status == 404
    with page.context.expect_page() as opened:
        page.evaluate("url => void open(url)", urls["api_url"] + path)
    assert opened.value.wait_for_function("window.outcomes").json_value() == {
        "storage": "nothing",
        "frame": "refused",
        "opener": "nothing",
        "own_origin": 403,
        "console_origin": "refused",
        "blindly": "refused",
    }
    assert moorage.api.get_run("site")["status"] == "running"
