"""The first page."""

import re

from playwright.sync_api import expect

from moorage.client.connection import Connection
from tests.support.browser import open_page


def cells(page, node):
    return page.get_by_role("group", name=node, exact=True).locator(".span")


def labels(page, node):
    return cells(page, node).evaluate_all("spans => spans.map((span) => span.ariaLabel)")


def test_it_follows_real_jobs_and_a_restart_without_reloading(browser, fresh):
    cores = fresh.json("offer")["offers"][0]["instance"]["resources"]["cpus"]
    url = Connection(fresh.home, None).post("/api/console/get_addresses", {})["console_url"]
    with open_page(browser, url, fresh.home.token.read_text()) as page:
        page.goto("/")
        queue, node = page.get_by_role("region", name="Queue"), page.get_by_label("local-0")
        expect(queue).to_contain_text("No run is waiting.")
        fresh.submit("hog", "sleep 300", resources={"cpu": cores}, max_duration="1h")
        fresh.submit("next", "sleep 300")
        expect(queue).to_contain_text(re.compile(r"next.*within (1h|59m).*It needs 1 core"))
        expect(node.get_by_title(re.compile(r"hog \(admin\)"))).to_be_visible()

        fresh.kill_server()
        expect(page.get_by_role("alert")).to_contain_text("Not updating.")
        expect(queue).to_contain_text("next")
        fresh.api.stop_run("hog", abort=True)
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(node.get_by_title(re.compile(r"next \(admin\)"))).to_be_visible()
        expect(queue).to_contain_text("No run is waiting.")


def test_each_gpu_says_whose_it_is_and_a_waiting_run_marks_the_nodes(team_page):
    page = team_page
    page.goto("/p/main")
    expect(cells(page, "a100-3")).to_have_attribute("aria-label", "8 GPUs: lost")
    assert {node: labels(page, node) for node in ("h100-5", "a100-2", "gpu-node-c")} == {
        "h100-5": ["4 GPUs: embed-docs (bob)", "4 GPUs: reserved for train-moe (dara)"],
        "a100-2": ["8 GPUs: draining"],
        "gpu-node-c": ["3 GPUs: pod ml/other", "1 GPU: free"],
    }
    assert cells(page, "h100-5").locator(".cell").count() == 8

    page.get_by_role("region", name="Queue").get_by_role("link", name="eval-long-context").focus()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="h100-5").click()
    page.reload()
    marks = {
        "h100-5": 'Blocked: 0 of 8 blocks free (run "embed-docs" holds 4, run "train-moe", ahead',
        "a100-0": "Can't hold it: asks for gpu H100:4",
        "gpu-node-b": "Can't hold it: asks for gpu H100:4",
    }
    for node, mark in marks.items():
        expect(page.get_by_role("group", name=node)).to_contain_text(mark)
    expect(page.get_by_role("region", name="h100-5")).to_contain_text("8 \u00d7 H100 80GB")


def test_no_page_is_wider_than_a_phone(browser, showroom):
    views = ("", "?run=train-moe", "runs", "runs/pretrain-7b", "new", "offers", "usage", "events")
    with open_page(browser, showroom, "token of ann", size=(390, 844)) as page:
        widths = {}
        for view in views:
            page.goto(f"/p/main/{view}")
            expect(page.locator("h1")).to_be_visible()
            expect(page.locator(".loading")).to_have_count(0)
            widths[view] = page.evaluate("document.documentElement.scrollWidth")
        assert widths == dict.fromkeys(views, 390)
