"""A new run, offers, usage and events."""

import re
import subprocess

from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)>"


def rows(page, region):
    return page.get_by_role("region", name=region, exact=True).locator("tbody tr:not(.day)")


def test_a_draft_is_mended_by_line_outlives_a_reload_and_runs(page, moorage):
    moorage.write("repo/file", "from the repo\n")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, check=True, cwd=moorage.folder / "repo")
    text = f"type: task\nname: typed\nrepos: [{{url: 'file://{moorage.folder}/repo'}}]\ncommands:\n"
    editor, plan = page.get_by_label("Configuration"), page.get_by_role("region", name="Plan")
    problems = page.get_by_role("list", name="Problems")

    page.goto("/p/main/new")
    for kind in ("Dev environment", "Service", "Task"):
        page.get_by_role("link", name=kind).click()
        expect(plan).to_contain_text(
            re.compile(f"Would be placed now.*Type{kind.replace(' ', '-').lower()}")
        )

    editor.fill(f"{text}  - cat file\n{HOSTILE}: 1")
    expect(problems).to_contain_text(f"Line 6{HOSTILE} unknown field")
    expect(plan).to_contain_text("The configuration has 1 error.")
    page.keyboard.press("Control+Home")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for key in ("Shift+Home", "Backspace", "Backspace", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("- echo ok")
    page.get_by_role("button", name="Start over").click()
    page.get_by_role("button", name="Bring my draft back").click()
    page.reload()
    expect(editor).to_have_value(f"{text}  - cat file\n  - echo ok")

    page.get_by_role("button", name="Submit the run").click()
    expect(page).to_have_url(re.compile("/p/main/runs/typed$"))
    assert moorage.finished("typed")["status"] == "done"
    assert moorage.output("typed").split() == b"from the repo ok".split()


def test_the_plan_follows_the_queue_and_never_stops_a_namesake(page, moorage):
    cores = moorage.json("offer")["offers"][0]["instance"]["resources"]["cpus"]
    editor, plan = page.get_by_label("Configuration"), page.get_by_role("region", name="Plan")
    page.goto("/p/main/new")
    expect(plan).to_contain_text("Would be placed now")
    moorage.submit("hog", "sleep 300", resources={"cpu": cores}, max_duration="1h")
    expect(plan).to_contain_text(re.compile(r"Would wait.*queue1 ?Startwithin (1h|59m).*\"hog\""))
    expect(rows(page, "Offers")).to_have_text([re.compile("local-0.*busy")])

    hog = f"{{type: task, name: hog, commands: [sleep 300], resources: {{cpu: {cores}}}"
    editor.fill(hog + "}")
    expect(plan).to_contain_text("differs in: max_duration. Give this one another name")
    expect(plan.get_by_role("button")).to_be_disabled()
    editor.fill(hog + ", max_duration: 1h, priority: 7}")
    page.get_by_role("button", name="Update the run").click()
    expect(page).to_have_url(re.compile("/p/main/runs/hog$"))
    assert moorage.api.get_run("hog")["run_spec"]["configuration"]["priority"] == 7


def test_offers_follow_the_requirements_and_both_switches(team_page):
    page = team_page

    def expect_gpus(*counts):
        expect(rows(page, "Offers").locator("td:nth-child(2)")).to_have_text(
            [f"{count} \u00d7 L40S 80GB" for count in counts]
        )

    page.goto("/p/main/offers")
    page.get_by_label("GPU").fill("L4OS")
    expect(page.get_by_role("alert")).to_contain_text('GPU: unknown model "L4OS". Did you mean')
    page.get_by_label("GPU").fill("L40S:1")
    expect_gpus(1, 1, 1)
    page.get_by_role("switch", name="Whole nodes").check()
    expect_gpus(4, 4, 4)
    page.get_by_role("switch", name="Unallocated only").check()
    page.reload()
    expect_gpus(4, 1)
    page.get_by_role("combobox", name="Fleet").select_option("h100")
    expect(page.get_by_text("No instance has what you asked for.")).to_be_visible()


def test_usage_agrees_with_the_costs_and_has_every_period(team_page):
    page = team_page
    costs = page.request.post(
        "/api/project/main/costs/get",
        data={"by": "user"},
        headers={"Authorization": "Bearer token of ann"},
    ).json()
    page.goto("/p/main/usage?period=30d&show=cost")
    for row in costs["rows"]:
        if row["name"]:
            its = rows(page, "By user").filter(has_text=row["name"])
            expect(its).to_contain_text(f"${row['total']:,.2f}")
    expect(rows(page, "Cost by day")).to_have_count(30)

    page.get_by_role("link", name="GPU hours").click()
    for period, count, unit in (("12 months", 12, "month"), ("24 hours", 24, "hour")):
        page.get_by_role("link", name=period).click()
        expect(rows(page, f"GPU hours by {unit}")).to_have_count(count)
    # The hour before this one, when all four users had jobs.
    expect(page.locator(".bars .step").nth(22).locator("> i")).to_have_count(4)


def test_events_arrive_by_themselves(page, moorage):
    page.goto("/p/main/events?type=run&run=newsworthy")
    expect(page.get_by_text('There is no run "newsworthy"')).to_be_visible()
    moorage.submit("newsworthy", "true")
    expect(rows(page, "Events")).to_contain_text(["Done", "Submitted"])


def test_events_are_paged_both_ways_and_filtered(team_page):
    page = team_page
    page.goto("/p/main/events?type=job")
    times = page.locator("tbody time")

    def turn(link):
        first = times.first.get_attribute("datetime")
        page.get_by_role("link", name=link, exact=True).click()
        expect(times.first).not_to_have_attribute("datetime", first)
        return times.evaluate_all("times => times.map((time) => time.dateTime)")

    second, third, second_again, first = map(turn, ("Older", "Older", "Newer", "Newer"))
    listed = page.request.post(
        "/api/events/list",
        data={"include_target_types": ["job"], "limit": 150},
        headers={"Authorization": "Bearer token of ann"},
    ).json()
    assert first + second + third == [event["recorded_at"] for event in listed]
    assert second_again == second

    turn("Older")
    page.get_by_role("combobox", name="About").select_option("Instances")
    page.get_by_role("combobox", name="Fleet").select_option("a100")
    page.get_by_role("combobox", name="Done by").select_option("admin")
    expect(rows(page, "Events")).to_have_text([re.compile("a100-2Drained.admin")])
