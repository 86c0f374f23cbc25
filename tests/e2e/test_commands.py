"""The commands around `apply`."""

import os
import re
import subprocess
from contextlib import closing

import pytest

from moorage import __version__
from tests.support.shell import COMMAND, Shell, until


def fill_the_machine(moorage, name="hog"):
    cores = moorage.json("offer")["offers"][0]["instance"]["resources"]["cpus"]
    moorage.submit(name, "sleep 300", resources={"cpu": cores})
    return cores


def test_a_run_that_does_not_fit_waits_says_why_and_starts_when_there_is_room(moorage):
    cores = fill_the_machine(moorage)
    plan = moorage.ok("apply", "-yd", "-f", moorage.task("patient", "echo at last")).out
    assert re.search(r"busy\n\nThe run would wait: it needs 1 core", plan)
    assert moorage.ok("why", "patient").out.splitlines() == [
        f'Run "patient" is waiting: it needs 1 core, and fleet "local" has 0 of {cores} free.',
        f'  local-0  0 of {cores} cores free (run "hog" holds {cores})',
        "  It is first in line, and it keeps the room that comes free",
        '  There is no estimate of its start, since run "hog" has no `max_duration`',
        "It starts by itself when there is room. To make room, stop a run: moorage stop hog",
    ]
    answer = moorage.json("why", "patient")
    assert (answer["verdict"], answer["position"]) == ("busy", 1)
    assert "1 run is waiting. To see why: moorage why patient" in moorage.ok("ps").out
    (instance,) = moorage.json("fleet")["fleets"][0]["instances"]
    assert (instance["status"], instance["busy_blocks"], instance["runs"]) == (
        "busy",
        cores,
        ["hog"],
    )

    follower = moorage.spawn("logs", "-f", "patient")
    moorage.ok("stop", "-y", "hog")
    assert follower.communicate()[0] == b"at last\n"


def test_ps_drops_no_row(moorage):
    fill_the_machine(moorage)
    names = [f"waiting-{number}" for number in range(105)]
    for name in names:
        moorage.submit(name, "true")
    rows = moorage.ok("ps", env={"COLUMNS": "20", "LINES": "5"}).out.splitlines()
    assert [row.split()[0] for row in rows[1:-2]] == [*reversed(names), "hog"]
    assert len(moorage.json("ps", "-n", "3")["runs"]) == 3
    assert "latest 100" in moorage.ok("event").err


def test_why_quotes_the_end_of_a_failed_runs_output_as_plain_text(moorage):
    moorage.submit("broken", r"printf '1%%\r99%%\n\033[31mOut of memory\033[0m\a\n'", "exit 3")
    moorage.finished("broken")
    assert moorage.ok("why", "broken").out.splitlines() == [
        'Run "broken" failed: it exited with status 3.',
        "Its output ended with:",
        "  99%",
        "  Out of memory ",
        "To read its output: moorage logs broken",
    ]


def test_delete_takes_only_finished_runs_and_their_output(moorage):
    file = moorage.task("doomed", "echo hi", "sleep 300")
    moorage.ok("apply", "-yd", "-f", file)
    moorage.printed("doomed", b"hi")
    attempt = moorage.api.get_run("doomed")["latest_job_submission"]["id"]
    assert "Stop it before deleting it" in moorage("delete", "-y", "-f", file).err
    moorage.abort_runs()
    moorage.ok("delete", "-y", "-f", file)
    assert moorage("logs", "doomed").err == 'Error: There is no run "doomed".\n'
    assert list(moorage.home.data.glob(f"logs/{attempt}*")) == []


def test_events_tell_a_runs_story(moorage):
    moorage.submit("storied", "true")
    moorage.finished("storied")
    lines = moorage.ok("event", "--within-run", "storied").out.splitlines()
    assert [line.split("  ")[1] for line in lines] == [
        "run storied: Submitted (by admin)",
        "job storied-0-0: Placed on local-0",
        "job storied-0-0: Started",
        "job storied-0-0: Done: done_by_runner, exit status 0",
        "run storied: Done: all_jobs_done",
    ]
    assert len(moorage.json("event", "--target-run", "storied")["events"]) == 2
    assert len(moorage.ok("logs", "-d", "storied").out.splitlines()) == 3


def test_each_job_sees_only_its_own_gpus(tmp_path):
    tool = tmp_path / "bin" / "nvidia-smi"
    tool.parent.mkdir()
    cards = "".join(f"echo 'GPU-{n}, NVIDIA H100 80GB HBM3, 81559, 550.90'\n" for n in range(3))
    tool.write_text(f"#!/bin/sh\n{cards}")
    tool.chmod(0o755)
    report = 'echo "$DSTACK_GPUS_NUM:$CUDA_VISIBLE_DEVICES."'
    with closing(Shell(tmp_path, PATH=f"{tool.parent}:{os.environ['PATH']}")) as moorage:
        assert "gpu=H100:80GB:3" in moorage.ok("offer", "--gpu", "H100").out
        moorage.submit("none", report)
        assert moorage.printed("none", b".") == b"0:.\n"
        moorage.submit("two", report, "sleep 300", resources={"gpu": "H100:2"})
        assert moorage.printed("two", b".") == b"2:GPU-0,GPU-1.\n"
        moorage.submit("late", report, resources={"gpu": "80GB:2"})
        assert '1 of 3 GPUs free (run "two" holds 2)' in moorage.ok("why", "late").out
        moorage.ok("stop", "-y", "two")
        assert until(lambda: moorage.output("late")) == b"2:GPU-0,GPU-1.\n"


MISTAKES = {
    "aply": 'No such command "aply". Did you mean "apply"?',
    "fleet get locl": 'There is no fleet "locl". Did you mean "local"?',
    "ps --project other": 'There is no project "other".',
    "fleet --project other list": 'There is no project "other".',
    "fleet delete local -y": "is built in. To keep jobs off it, drain it.",
    "fleet drain local -i 3": 'Fleet "local" has no instance 3. Choose 0.',
    "secret set a.b c": "use up to 200 letters, digits, _ and -.",
    "apply task.yml": "There is no .dstack.yml. Did you mean -f task.yml?",
    "run get": "Give either NAME or --id.",
    "event --since yesterday": "expected a duration such as 5m, or an ISO 8601 time",
}


@pytest.mark.parametrize(("line", "said"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_named(moorage, line, said):
    result = moorage(*line.split())
    assert (result.status > 0, result.err.splitlines()[-1].endswith(said)) == (True, True)


def test_version_and_help_start_no_server(fresh):
    assert fresh.ok("--version").out == f"moorage {__version__}\n"
    assert "why  " in fresh.ok("--help").out
    assert not fresh.home.path.exists()


def test_bash_completes_run_names(moorage):
    moorage.submit("completed", "true")
    script = """eval "$(moorage completion bash)"
        COMP_WORDS=(moorage logs comp) COMP_CWORD=2; _moorage_completion moorage; echo $COMPREPLY"""
    env = moorage.env | {"PATH": f"{COMMAND.parent}:{moorage.env['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env) == b"completed\n"


def test_ps_loads_neither_pydantic_nor_the_server(moorage):
    loaded = moorage.ok("ps", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert re.findall(r"\| +(click|pydantic|yaml|moorage\.server)$", loaded, re.M) == ["click"]


SETTINGS = {
    "a token with a line break": {"MOORAGE_TOKEN": "hunter2\n"},
    "a token in curly quotes": {"MOORAGE_TOKEN": "\u201chunter2\u201d"},
    "a path that is not ASCII": {"MOORAGE_SERVER_URL": "http://127.0.0.1:9/\u00e9"},
    "no scheme": {"MOORAGE_SERVER_URL": "127.0.0.1:9"},
    "a project that is not UTF-8": {"MOORAGE_PROJECT": "caf\udce9"},
}


@pytest.mark.parametrize("env", SETTINGS.values(), ids=list(SETTINGS))
def test_a_bad_setting_gets_one_line_that_keeps_the_token_to_itself(moorage, env):
    server = {"MOORAGE_SERVER_URL": "http://127.0.0.1:9", "MOORAGE_TOKEN": "hunter2"}
    said = moorage("fleet", env=server | env).err
    assert (said.count("\n"), said[:7], "hunter2" in said) == (1, "Error: ", False)


def test_a_secret_is_set_used_and_deleted(moorage):
    moorage.ok("secret", "set", "TOKEN", "--", "-starts with a dash")
    moorage.submit("secretive", "echo $A", env={"A": "${{ secrets.TOKEN }}!"})
    assert moorage.printed("secretive", b"\n") == b"-starts with a dash!\n"
    assert moorage.ok("secret").out.split() == ["NAME", "VALUE", "TOKEN", "******"]
    file = moorage.task("misspelt", "true", env={"A": "${{ secrets.TOKN }}"})
    assert moorage("apply", "-y", "-f", file).err == (
        'misspelt.yml:6: env.A: "secrets.TOKN" is not defined. Did you mean "TOKEN"?\n'
    )
    moorage.ok("secret", "delete", "-y", "TOKEN")
    assert moorage.json("secret", "list")["secrets"] == []
