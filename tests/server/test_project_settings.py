"""The `projects` of the server's settings."""

import pytest

from moorage.client.connection import Connection
from moorage.server.errors import StartupError
from moorage.server.settings import read_settings_file

KUBE = "{type: kubernetes, kubeconfig: {filename: absent}, contexts: [lab]}"
MISTAKES = {
    "a project twice": ("[{name: a}, {name: a}]", "this project is already listed"),
    "a name that no URL could hold": (
        "[{name: a/b}]",
        "expected up to 50 lower-case letters, digits",
    ),
    "one name for two clusters": (
        f"[{{name: a, backends: [&k {KUBE}]}}, {{name: b, backends: [{{<<: *k, namespace: b}}]}}]",
        'another cluster is named "lab", and differs',
    ),
    "two without a name": (
        "[{name: a, backends: [{type: kubernetes}, {type: kubernetes, namespace: b}]}]",
        'Name them in "contexts"',
    ),
}


@pytest.mark.parametrize(("projects", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake(tmp_path, projects, words):
    (tmp_path / "config.yml").write_text(f"projects: {projects}")
    with pytest.raises(StartupError, match=words):
        read_settings_file(tmp_path / "config.yml")


def test_listed_projects_are_created_and_share_one_link_to_a_cluster(fresh):
    fresh.home.create()
    fresh.home.server_settings.write_text(
        f"projects: [{{name: a, backends: [&k {KUBE}]}}, {{name: b, backends: [*k]}}, {{name: c}}]"
    )
    connection = Connection(fresh.start_server().home, None)

    def has_cluster(project):
        findings = connection.post(f"/api/project/{project}/doctor", {})
        return any(each["subject"] == 'cluster "lab"' for each in findings)

    assert [name for name in ("main", "a", "b", "c") if has_cluster(name)] == ["a", "b"]
    assert fresh.home.log.read_text().count('Cluster "lab"') == 1
