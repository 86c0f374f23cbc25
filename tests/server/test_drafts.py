"""Reading a run's YAML over REST."""

import pytest

from moorage.client.errors import Refused
from moorage.client.submission import as_run, prepare_run

TASK = "type: task\ncommands: [ls]\n"
COMMAND = "use `moorage apply -f FILE`"
ERRORS = {
    "nothing": ("", [(1, "", 'expected a mapping with "type", got nothing')]),
    "not YAML": (
        "type: task\n\tname: a",
        [(2, "", "invalid YAML: found a tab where only spaces are allowed")],
    ),
    "too long": ("#" * 65_537, [(None, "", f"it has more than 65,536 characters; {COMMAND}")]),
    "a misspelt field": (
        TASK + "resources:\n  cpus: 1",
        [(4, "resources.cpus", 'unknown field. Did you mean "cpu"?')],
    ),
    "a fleet": ("nodes: 1\ntype: fleet", [(2, "type", f"a fleet is not a run; {COMMAND}")]),
    "what only the user's machine has, with what the server objects to": (
        TASK + "env:\n  - A=1\n  - PATH\nfiles: [.]\nfleets: [locl]\nrepos: [.]",
        [
            (5, "env.PATH", f"its value is in your shell; give one or a secret, or {COMMAND}"),
            (6, "files", f"they are on your machine; {COMMAND}"),
            (7, "fleets[0]", 'there is no fleet "locl". Did you mean "local"?'),
            (8, "repos[0]", f"the checkout is on your machine; give a URL, or {COMMAND}"),
        ],
    ),
    "a variable that the server has too": (
        "type: service\nimage: a\nport: 80\nprobes: [{type: http, url: '/${{ env.PATH }}'}]",
        [(4, "probes[0]", f'"env.PATH" is not defined. To read your shell, {COMMAND}')],
    ),
    "a run that there is not": (TASK + "after: [qqq]", [(3, "after[0]", 'there is no run "qqq".')]),
}


def located(problems):
    return [(each["line"], each["field"], each["message"]) for each in problems]


@pytest.mark.parametrize(("text", "errors"), ERRORS.values(), ids=list(ERRORS))
def test_errors_have_their_lines(moorage, text, errors):
    draft = moorage.post("runs/parse", text=text)
    assert (draft["run_spec"], located(draft["errors"])) == (None, errors)


def test_it_gives_the_spec_that_the_command_would_send(moorage):
    text = (
        "type: task\nname: first\nname: drafted\nrepos: ['https://127.0.0.1:1/a.git:/src']\n"
        "commands: ['echo ${{ run.args }} $${{ kept }}']"
    )
    draft = moorage.post("runs/parse", text=text)
    assert located(draft["warnings"]) == [(3, "name", "replaces the same key on line 2")]

    plan = moorage.api.get_plan(draft["run_spec"])
    with pytest.raises(Refused, match="was never initialized"):
        moorage.api.apply_plan(plan)
    by_command = prepare_run(moorage.api, as_run(moorage.folder / moorage.write("a.yml", text)))
    assert plan["run_spec"] == moorage.api.get_plan(by_command)["run_spec"]
