"""The Python interface, against a real server."""

import re
import socket
import sys
from pathlib import Path

import pytest

import moorage as sdk

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture
def client(moorage):
    home = moorage.home
    return sdk.Client.from_config("main", home.find_server().url, home.token.read_text())


def test_the_examples_of_its_page_run(moorage):
    examples = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    printed = moorage.ok(
        moorage.write("page.py", examples), command=sys.executable
    ).out.splitlines()
    assert printed[:2] == [
        "hello",
        'Run "large" is waiting: no fleet could hold it, even when empty.',
    ]
    assert printed[2].endswith("/proxy/services/main/site/")


def test_every_public_name_loads_and_is_on_its_page():
    assert [getattr(sdk, name).__name__ for name in sdk.__all__] == sdk.__all__
    assert [name for name in sdk.__all__ if name not in PAGE.read_text() and name != "Run"] == []


def test_a_files_paths_start_beside_it(moorage, client):
    moorage.write("note.txt", "beside\n")
    run = client.runs.apply_configuration(
        moorage.folder / moorage.task("cat", "cat note.txt", files=["note.txt"])
    )
    assert (run.wait(), b"".join(run.logs())) == ("done", b"beside\n")


def test_an_active_run_is_replaced_only_on_request(client):
    first = client.runs.apply_configuration(sdk.Task(name="same", commands=["sleep 900"]))
    with pytest.raises(TimeoutError):
        first.wait(0)
    changed = sdk.Task(name="same", commands=["sleep 901"])
    with pytest.raises(sdk.Refused, match="Stop it to change: commands"):
        client.runs.apply_configuration(changed)
    second = client.runs.apply_configuration(changed, restart=True)
    first.stop()
    assert [run.data["id"] for run in client.runs.list()] == [second.data["id"]]
    assert (first.status, client.runs.get("nobody")) == ("terminated", None)


def test_a_wait_keeps_its_timeout_while_the_server_is_away():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = sdk.Client.from_config("main", f"http://127.0.0.1:{deaf.getsockname()[1]}", "t")
        with pytest.raises(TimeoutError, match="Cannot reach the server"):
            sdk.Run(client.api, {"id": "any"}).wait(0.1)


BAD = {
    "a field": ({"type": "task", "comands": []}, 'Did you mean "commands"'),
    "a missing file": ("absent.yml", "absent.yml: cannot be read"),
    "no run": ({"type": "fleet", "nodes": 1}, "A fleet is not a run"),
}


@pytest.mark.parametrize(("given", "words"), BAD.values(), ids=list(BAD))
def test_a_bad_configuration_is_refused_in_words(client, given, words):
    with pytest.raises(sdk.Refused, match=words):
        client.runs.get_run_plan(given)
