"""`moorage apply`, as a user runs it."""

import json
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.shell import read_until

EXAMPLES = Path(__file__).parents[2] / "examples"
IDLE = "while :; do sleep 0.2; done 2>/dev/null"


def job_output(result):
    return result.raw.partition(b'Submitted run "')[2].partition(b"\n")[2]


def test_the_first_apply_starts_a_server_shows_a_plan_and_streams_the_output(fresh):
    result = fresh.ok("apply", "-y", "-f", EXAMPLES / "hello.dstack.yml")
    assert 'There is room now in fleet "local".' in result.out
    assert re.search(r"1  local +cpu=\w+:1 .* idle\n", result.out)
    assert re.fullmatch(rb"Hello from hello on \S+\nThis job has 0 GPUs\n", job_output(result))
    assert 'Run "hello" is done.' in result.err


ENDINGS = {
    "succeeds": ("true", 0, "is done", "exited (0)"),
    "exits 7": ("exit 7", 1, "failed: it exited with status 7.", "exited (7)"),
    "is killed": ("kill -9 $$", 1, "exited with status 137 (killed by SIGKILL)", "exited (137)"),
    "is misspelt": ("pyhton", 1, "status 127 (a command was not found)", "exited (127)"),
}


@pytest.mark.parametrize(("command", "status", "said", "cell"), ENDINGS.values(), ids=list(ENDINGS))
def test_a3_the_true_exit_status_shows_when_the_job(moorage, command, status, said, cell):
    result = moorage("apply", "-y", "-f", moorage.task("ending", command))
    assert (result.status, said in result.err) == (status, True)
    assert re.search(rf"ending .*{re.escape(cell)}", listing := moorage.ok("ps").out)
    assert "capacity" not in result.err + listing
    assert moorage("wait", "ending").status == status


def test_commands_share_a_shell_and_the_first_failure_ends_the_job(moorage):
    commands = ("mkdir a; cd a; X=1 # a comment", 'echo "${PWD##*/} $X"', "false", "echo no")
    result = moorage("apply", "-y", "-f", moorage.task("chain", *commands))
    assert (result.status, job_output(result)) == (1, b"a 1\n")


def test_c3_variables_arrive_unchanged_and_nothing_in_them_runs(moorage):
    env = {"A": "two  words", "B": "x=y=z", "C": '"it\'s"', "D": "$HOME", "E": "`echo ran`"}
    file = moorage.task("values", "sleep 2 &", 'printf "%s|" "$A" "$B" "$C" "$D" "$E"', env=env)
    assert job_output(moorage.ok("apply", "-y", "-f", file)).decode() == "|".join(
        [*env.values(), ""]
    )


def test_flags_and_arguments_reach_the_job(moorage):
    command = 'printf "%s|" "$DSTACK_RUN_NAME" "$A" "$B" "$C" ${{ run.args }}'
    file = moorage.task("flags", command, env=["A=file", "C"])
    flags = ("-n", "renamed", "-e", "A=flag", "-e", "B", "--", "two words", "$(echo ran)", "-x")
    result = moorage.ok("apply", "-y", "-f", file, *flags, env={"B": "b", "C": "${{ c $${{ }}"})
    assert job_output(result) == b"renamed|flag|b|${{ c $${{ }}|two words|$(echo ran)|-x|"


def test_a_flag_beats_the_file_which_beats_the_profile(moorage):
    profile = "{name: p, default: true, max_duration: 1h, stop_duration: 1m, max_price: 3}"
    moorage.write(".dstack/profiles.yml", f"profiles: [{profile}]")
    file = moorage.task("layers", "true", max_duration="2h", stop_duration="2m")
    moorage.ok("apply", "-yd", "-f", file, "--max-duration", "3h")
    job = moorage.json("run", "get", "layers")["jobs"][0]["job_spec"]
    found = (job["max_duration"], job["stop_duration"], job["requirements"]["max_price"])
    assert found == (3 * 3600, 120, 3)


def test_shell_working_dir_and_python_take_effect(moorage):
    version = "{}.{}".format(*sys.version_info)
    commands = ("echo $0 $PWD", "python -c 'import sys; print(sys.prefix != sys.base_prefix)'")
    folder = moorage.folder / "new" / "folder"
    file = moorage.task("fields", *commands, shell="sh", working_dir=str(folder), python=version)
    assert job_output(moorage.ok("apply", "-y", "-f", file)).decode() == f"sh {folder}\nTrue\n"


def test_each_job_starts_in_an_empty_folder_of_its_own(moorage):
    for name in ("first", "second"):
        moorage.submit(name, "ls -A", "touch left-behind")
        assert (moorage.finished(name)["status"], moorage.output(name)) == ("done", b"")


def test_declining_submits_nothing(moorage):
    file = moorage.task("declined", "true")
    assert 'Submit run "declined"? [y/N]' in moorage.ok("apply", "-f", file, given=b"n\n").out
    unanswered = moorage("apply", "-f", file)
    assert (unanswered.status, "Pass -y" in unanswered.err) == (1, True)
    assert moorage("why", "declined").status == 1


def test_a_file_saved_on_windows_runs_from_standard_input(moorage):
    text = "\ufeff# note\r\ntype: task\r\nenv: &e {A: b}\r\ncommands:\r\n  - |\r\n    echo $A\r\n"
    assert job_output(moorage.ok("apply", "-y", "-f", "-", given=text.encode())) == b"b\n"


def test_a_run_that_can_never_fit_fails_even_when_detached(moorage):
    file = moorage.task("huge", "true", resources={"cpu": "9999.."})
    result = moorage("apply", "-yd", "-f", file)
    assert result.status == 1
    assert "The run would fail: no fleet could hold it, even when empty." in result.out
    assert 'fleet "local", 1 instance: asks for cpu 9999.., has ' in result.err
    assert "no capacity" in moorage.ok("ps").out


def test_a_setup_that_fails_says_which_field_is_to_blame(moorage):
    result = moorage("apply", "-yd", "-f", moorage.task("setup", "true", shell="/no/such/shell"))
    assert result.status == 1
    assert 'could not be started.\n  shell: could not run "/no/such/shell"' in result.err


def test_max_duration_ends_the_job(moorage):
    result = moorage("apply", "-y", "-f", moorage.task("slow", "sleep 300", max_duration=1))
    assert (result.status, "reached its `max_duration` of 1s" in result.err) == (1, True)


def test_applying_to_an_active_run(moorage):
    def apply(*flags, command="sleep 300", **fields):
        said = moorage.ok("apply", "-yd", "-f", moorage.task("again", command, **fields), *flags)
        return said.out.splitlines()[-1], moorage.api.get_run("again")["id"]

    _, first = apply()
    unchanged = 'Run "again" is active and unchanged. To start it again, pass --force.'
    assert apply() == (unchanged, first)
    assert apply(priority=5) == ('Updated run "again".', first)
    assert len({first, apply("--force", priority=5)[1], apply(command="sleep 301")[1]}) == 3


REFUSALS = {
    "a4: an open range of replicas": (
        "type: service\nport: 80\nimage: a\nreplicas: 3..",
        ["bad.yml:4: replicas: "],
    ),
    "a4: a target of zero": (
        "type: service\nport: 80\nimage: a\nreplicas: 1..2\nscaling: {metric: rps, target: 0}",
        ["bad.yml:5: scaling.target: expected more than 0, got 0"],
    ),
    "a4: a fleet that doesn't exist": (
        "type: task\ncommands: [ls]\nfleets: [locl]",
        ['bad.yml:3: fleets[0]: there is no fleet "locl". Did you mean "local"?'],
    ),
    "misspellings": (
        "type: task\ncomands: [ls]\nresources:\n  gpu: H10O",
        [
            'bad.yml:2: comands: unknown field. Did you mean "commands"?',
            'bad.yml:4: resources.gpu: unknown model "H10O". Did you mean "H100"?',
        ],
    ),
    "the client's and the server's objections together": (
        "type: task\ndstack: true\ncommands: [ls]\nenv: [UNSET]\nfiles: [absent]\nrepos: [.]",
        [
            "bad.yml:2: dstack: ",
            "bad.yml:4: env.UNSET: ",
            "bad.yml:5: files[0]: ",
            "bad.yml:6: repos",
        ],
    ),
    "a type that we lack": ("type: gateway\nbackend: aws\nregion: r", ["bad.yml:1: type: "]),
    "broken YAML": ("type: task\ncommands: [ls", ["bad.yml:2: "]),
}


@pytest.mark.parametrize(("text", "starts"), REFUSALS.values(), ids=list(REFUSALS))
def test_refuses(moorage, text, starts):
    result = moorage("apply", "-y", "-f", moorage.write("bad.yml", text))
    lines = result.err.splitlines()
    assert (result.status, result.out) == (1, "")
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert list(moorage.api.list_runs(only_active=True)) == []


BAD_FLAGS = {
    "--gpu H10O": 'Invalid value for --gpu: unknown model "H10O". Did you mean "H100"?',
    "--spot --on-demand": "--spot and --on-demand cannot be combined.",
    "--fleet other": 'flags or profile: fleets[0]: there is no fleet "other".',
    "--profile other": 'no profile is named "other".',
    "stray": "commands: no entry has ${{ run.args }}, so nothing takes: stray",
}


@pytest.mark.parametrize(("flags", "said"), BAD_FLAGS.items(), ids=list(BAD_FLAGS))
def test_refuses_the_flags(moorage, flags, said):
    result = moorage("apply", "-y", "-f", moorage.task("flagged", "true"), *flags.split())
    assert (result.status > 0, said in result.err) == (True, True)


def test_ctrl_c_under_y_only_detaches(moorage):
    child = moorage.spawn("apply", "-y", "-f", moorage.task("left", "echo ready", IDLE))
    read_until(child.stdout, b"ready\n")
    child.send_signal(signal.SIGINT)
    assert b'Run "left" goes on.' in child.communicate()[1]
    assert moorage.api.get_run("left")["status"] == "running"


def test_ctrl_c_asks_whether_to_stop_and_a_second_one_kills(moorage):
    file = moorage.task("stubborn", "trap 'echo asked' TERM", "echo ready", IDLE)
    child = moorage.spawn("apply", "-f", file)
    for prompt, then in ((b"Submit", b"ready\n"), (b"Stop run", b"asked\n")):
        read_until(child.stdout, prompt)
        child.stdin.write(b"y\n")
        child.stdin.flush()
        read_until(child.stdout, then)
        child.send_signal(signal.SIGINT)
    assert b'Run "stubborn" was aborted' in child.communicate()[1]
    assert child.returncode == 1


def test_a_late_answer_to_ctrl_c_spares_the_run_that_has_taken_the_name(moorage):
    child = moorage.spawn("apply", "-f", moorage.task("reused", "echo ready", IDLE))
    child.stdin.write(b"y\n")
    child.stdin.flush()
    read_until(child.stdout, b"ready\n")
    child.send_signal(signal.SIGINT)
    read_until(child.stdout, b"Stop run")
    moorage.api.stop_run("reused", abort=True)
    moorage.finished("reused")
    moorage.submit("reused", IDLE)
    assert b'Run "reused" was aborted' in child.communicate(b"y\n")[1]
    assert moorage.api.get_run("reused")["termination_reason"] is None


def test_a_stop_ends_every_descendant(moorage):
    moorage.submit("family", "(setsid sh -c 'echo [$$]; exec sleep 300' &)", IDLE)
    daemon = psutil.Process(*json.loads(moorage.printed("family", b"]\n")))
    moorage.ok("stop", "-y", "family")
    assert (moorage.finished("family")["status"], daemon.is_running()) == ("terminated", False)
