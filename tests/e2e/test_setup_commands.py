"""`project` and `doctor`."""

import json

import yaml


def add(shell, server, *flags, token=None, name="main"):
    url, token = server.home.find_server().url, token or server.home.token.read_text()
    return shell("project", "add", "--name", name, "--url", url, "--token", token, *flags)


def test_a_login_is_saved_only_if_it_works_and_is_then_used(fresh, moorage):
    fresh.home.create()
    fresh.home.client_settings.write_text("other: kept\n")
    assert "token is missing or not valid" in add(fresh, moorage, token="wrong").err
    assert 'There is no project "mian"' in add(fresh, moorage, name="mian").err
    assert add(fresh, moorage).out == 'Saved project "main", as the default.\n'

    settings = fresh.home.client_settings
    assert (yaml.safe_load(settings.read_text())["other"], settings.stat().st_mode & 0o77) == (
        "kept",
        0,
    )
    moorage.submit("theirs", "sleep 900")
    assert ("theirs" in fresh.ok("ps").out, fresh.home.has_server()) == (True, False)
    url = moorage.home.find_server().url
    assert fresh.json("project")["projects"] == [{"name": "main", "url": url, "default": True}]

    assert 'Did you mean "main"?' in fresh("project", "set-default", "mian").err
    fresh.ok("project", "delete", "-y", "--name", "main")
    assert json.loads(fresh.ok("project", "--json", "list").out) == {"projects": []}


def levels(result):
    findings = yaml.safe_load(result.out)["findings"]
    assert all(bool(each["remedy"]) == (each["level"] != "ok") for each in findings)
    return {(each["subject"], each["level"]) for each in findings}


def test_doctor_gives_a_remedy_for_each_finding(moorage):
    well = moorage("doctor", "--json")
    assert well.status == 0
    assert levels(well) >= {("client", "ok"), ("server", "ok"), ('fleet "local"', "ok")}

    login = {"MOORAGE_SERVER_URL": moorage.home.find_server().url, "MOORAGE_TOKEN": "revoked"}
    refused = moorage("doctor", "--json", env=login)
    assert (refused.status, ("server", "failure") in levels(refused)) == (1, True)
    assert "Get a valid token" in moorage("doctor", env=login).out
