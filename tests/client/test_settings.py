import pytest

from moorage.client.errors import ClientError
from moorage.client.settings import Login, choose_project
from moorage.wire.home import Home

TWO = "projects:\n- {name: a, url: ua, token: 1}\n- {name: b, url: ub, token: 2, default: true}\n"
SERVER = {"MOORAGE_SERVER_URL": "ue", "MOORAGE_TOKEN": "3"}

CASES = {
    "nothing means the embedded server": (None, {}, None, ("main", None)),
    "so does an empty file": ("# none yet", {}, None, ("main", None)),
    "the default project": (TWO, {}, None, ("b", Login("ub", "2"))),
    "a file saved on Windows": (
        "\ufeff" + TWO.replace("\n", "\r\n"),
        {},
        "a",
        ("a", Login("ua", "1")),
    ),
    "the flag beats the variable": (TWO, {"MOORAGE_PROJECT": "b"}, "a", ("a", Login("ua", "1"))),
    "variables replace the file": (TWO, SERVER, None, ("main", Login("ue", "3"))),
    "an unknown project": (TWO, {}, "c", 'has no project "c". Choose with --project: a, b.'),
    "a URL without a token": (
        None,
        {"MOORAGE_SERVER_URL": "u"},
        None,
        "MOORAGE_TOKEN must be too.",
    ),
    "an entry without a token": ("projects: [{name: a}]", {}, None, "name, url and token"),
    "a date that can't be": ("projects: [{name: 2026-13-01}]", {}, None, "name, url and token"),
    "broken YAML": ("a: b\n c: d", {}, None, "config.yml:2: mapping values are not allowed here"),
}


@pytest.mark.parametrize(("text", "env", "wanted", "expected"), CASES.values(), ids=list(CASES))
def test_choose_project(tmp_path, monkeypatch, text, env, wanted, expected):
    for name in (*SERVER, "MOORAGE_PROJECT"):
        monkeypatch.setenv(name, env.get(name, ""))
    if text:
        (tmp_path / "config.yml").write_bytes(text.encode())
    try:
        assert choose_project(Home(tmp_path), wanted) == expected
    except ClientError as error:
        assert str(error)[-len(expected) :] == expected  # noqa: PT017
