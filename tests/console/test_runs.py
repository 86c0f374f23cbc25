"""The list of runs, and a run's page."""

import re
import sys

from playwright.sync_api import expect

from moorage.client.connection import Connection

MARKUP = "<img src=x onerror=alert(1)><a href=//x>y</a>"

SCREENS = {
    "a bar leaves its last state": ("10%\r50%\r100%\nnext", "100%\nnext"),
    "a terminal's line ends are line ends": ("a\r\nb\r\r\nc\r", "a\nb\nc"),
    "nested bars go back up": ("a1\n\rb1\x1b[A\ra2\n\rb2", "a2\nb2"),
    "a line is erased and drawn again": ("old\x1b[2K\x1b[1Gnew", "new"),
    "a link is its words": ("\x1b]8;;http://x\x1b\\words\x1b]8;;\x1b\\!", "words!"),
    "other controls vanish": ("\x1b]0;title\x07a\x1b[?25l\b\x1b(Bb\x1b[3", "ab"),
    "a title without an end takes only its line": ("\x1b]0;title\nb", "\nb"),
    "colour outlasts a redrawing": ("\x1b[31ma\x1b[0m\rb", "\x1b[0mb"),
    "a long bar is one line": ("first\n" + "\r10%" * 20_000 + "\rdone\n", "first\ndone\n"),
    "no character is split": ("é€" * 20_000, "é€" * 20_000),
}
SHOWN = """async (text) => {
  const { blocksOf, emptyAt, extended } = await import("/static/runs/output/excerpt.js");
  const bytes = new TextEncoder().encode(text);
  let excerpt = emptyAt(0);
  for (let at = 0; at < bytes.length; at += 997) {
    excerpt = extended(excerpt, bytes.subarray(at, at + 997));
  }
  return blocksOf(excerpt).map((block) => block.text).join("");
}"""


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def names(table):
    return table.locator("td:first-child > a")


def test_output_is_shown_as_a_terminal_would_leave_it(page):
    page.goto("/p/main/runs")
    shown = {name: page.evaluate(SHOWN, printed) for name, (printed, _) in SCREENS.items()}
    assert shown == {name: screen for name, (_, screen) in SCREENS.items()}


def test_a_run_is_followed_from_the_list_until_it_is_stopped(page, moorage):
    page.goto("/p/main/runs?q=watched")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    page.evaluate("window.isSameLoad = true")
    gate = moorage.folder / "go"
    moorage.submit(
        "watched",
        rf"printf '\033[31m%s\033[0m\n10%%' '{MARKUP}'",
        f"until [ -e {gate} ]; do sleep 0.05; done",
        r"printf '\r100%%\n'; sleep 300",
        env={"KEY": "hunter2"},
    )
    page.get_by_role("link", name="watched").click()
    screen = page.get_by_role("log")
    expect(screen).to_have_text(f"{MARKUP}\n10%")
    expect(screen.get_by_text(MARKUP)).to_have_css("color", "rgb(255, 123, 114)")
    gate.touch()
    expect(screen).to_have_text(f"{MARKUP}\n100%")

    configuration = region(page, "Configuration")
    expect(configuration).to_contain_text("KEY: ••••••")
    page.get_by_label("Show values").check()
    expect(configuration).to_contain_text("KEY: hunter2")

    page.get_by_role("button", name="Stop…").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert moorage.api.get_run("watched")["status"] == "running"
    page.get_by_role("button", name="Stop…").click()
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(region(page, "Why")).to_contain_text('Run "watched" was stopped')
    expect(region(page, "Timeline")).to_contain_text(re.compile("Stop requested.*by admin"))
    assert (page.evaluate("isSameLoad"), page.locator("main img").count()) == (True, 0)


def test_a_long_output_opens_at_its_end_and_all_of_it_can_be_reached(page, moorage):
    moorage.submit("long", "seq -f 'line %.0f of many, each of some length' 50000")
    moorage.finished("long")
    page.goto("/p/main/runs/long")
    screen = page.get_by_role("log")

    def shown():
        """The first and the last, of lines with no gap."""
        numbers = [int(each) for each in re.findall(r"line (\d+) of", screen.text_content())]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert len(numbers) < 15_000
        return numbers[0], numbers[-1]

    expect(screen).to_contain_text("line 50000 ")
    expect(screen.locator("pre").last).to_be_in_viewport()
    for _ in range(4):
        first, _ = shown()
        page.get_by_role("button", name="Load earlier output").click()
        expect(screen).to_contain_text(f"line {first - 1} ")
    _, last = shown()
    page.get_by_role("button", name="Load later output").click()
    expect(screen).to_contain_text(f"line {last + 1} ")

    page.get_by_label("Search the output").fill("LINE 777")
    page.keyboard.press("Enter")
    expect(region(page, "Matches")).to_contain_text("11 matching lines")
    page.get_by_role("link", name="line 7775 of").click()
    page.reload()
    expect(screen.locator(".sought")).to_have_text(re.compile("^line 7775 "))
    expect(screen.locator(".sought mark").first).to_be_in_viewport()
    assert shown()[0] < 7775
    page.get_by_role("button", name="Go to the end").click()
    expect(screen).to_contain_text("line 50000 ")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_bytes() == moorage.output("long")


def test_members_errors_and_names_stay_text(page, moorage):
    matrix = {"DIR": ["/", f"/nonexistent/{MARKUP}"]}
    moorage.submit("swept", 'cd "$DIR"', matrix=matrix)
    page.goto("/p/main/runs?q=swept")
    expect(region(page, "Runs").locator("tbody tr")).to_have_text(
        [re.compile("1 of 2 done, 1 failed")]
    )
    page.get_by_role("link", name="swept").click()
    expect(region(page, "Why")).to_contain_text(MARKUP)
    page.get_by_role("link", name="failed", exact=True).click()
    expect(names(region(page, "Members"))).to_have_text(["swept_1"])
    expect(region(page, "Members")).to_contain_text(MARKUP)
    page.get_by_role("link", name="swept_1").click()
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    page.goto("/p/main/runs/%3Cimg%20src=x%3E")
    expect(page.get_by_role("alert")).to_contain_text('There is no run "<img src=x>"')
    expect(page.locator("main img")).to_have_count(0)


def test_each_attempt_and_each_run_of_a_name_has_its_own_output(page, moorage):
    mark = moorage.folder / "tried"
    once = f"[ -e {mark} ] || {{ touch {mark}; echo first; exit 3; }}; echo second"
    # A sweep's member can be tried again at once.
    moorage.submit("again", once, matrix={"N": ["1"]})
    page.goto("/p/main/runs/again_0")
    screen = page.get_by_role("log")
    expect(screen).to_have_text("first")
    moorage.finished("again")
    moorage.post("runs/retry", run_name="again")
    expect(screen).to_have_text("second")
    page.get_by_label("Attempt").select_option("1")
    expect(screen).to_have_text("first")
    expect(region(page, "Jobs")).to_contain_text(re.compile(r"attempt 2.*attempt 1.*exited \(3\)"))

    moorage.finished("again")
    moorage.submit("again", "echo third", matrix={"N": ["1"]})
    expect(screen).to_have_text("third")
    page.goto("/p/main/runs?q=again")
    names(region(page, "Runs")).nth(1).click()
    page.get_by_role("link", name="again_0").click()
    expect(screen).to_have_text("second")


def test_a_services_link_hands_over_nothing(page, moorage):
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 -d {moorage.folder} $PORT"
    moorage.submit("linked", serve, type="service", port=8000, auth=False)
    page.goto("/p/main/runs/linked")
    expect(region(page, "Service")).to_contain_text("1 of 1 ready")
    with page.context.expect_page() as opened:
        region(page, "Service").get_by_role("link").click()
    expect(opened.value.get_by_role("heading")).to_contain_text("Directory listing")
    server = Connection(moorage.home, None).post("/api/console/get_addresses", {})["api_url"]
    seen = opened.value.evaluate("[location.href, opener, document.referrer, localStorage.length]")
    assert seen == [f"{server}/proxy/services/main/linked/", None, "", 0]


def test_a_teams_runs_are_filtered_paged_explained_and_charted(team_page):
    page = team_page
    page.goto("/p/main/runs")
    listed = names(region(page, "Runs"))
    expect(listed).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(listed.last).to_have_text(re.compile("-1$"))
    page.get_by_label("Type").select_option("service")
    expect(listed).to_have_text(["chat-api"])
    page.get_by_label("Type").select_option("")
    page.get_by_label("Fleet").select_option("a100")
    page.get_by_label("User").select_option("dara")
    page.reload()
    expect(listed).to_have_text(["tokenize-web"])
    page.get_by_label("Fleet").select_option("")
    page.get_by_role("link", name="waiting").click()
    expect(listed).to_have_text(["train-moe"])

    listed.click()
    expect(region(page, "Why")).to_contain_text("it needs 2 idle instances")
    expect(page.locator(".stats")).to_contain_text(re.compile(r"Place in line1\s*Startswithin 2h"))
    page.get_by_role("button", name="Stop…").click()
    page.get_by_role("button", name="Kill now").click()
    expect(page.get_by_role("alert")).to_contain_text('Only "dara" and')

    page.goto("/p/main/runs/pretrain-7b?job=pretrain-7b-1-0")
    expect(region(page, "Jobs").locator("[aria-current=true]")).to_have_text("Job 1")
    expect(page.get_by_role("figure", name="GPU use")).to_contain_text("GPU 7 100%")
    expect(region(page, "Metrics").locator("canvas")).to_have_count(4)
