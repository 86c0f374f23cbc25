"""The cheap checks of what `deploy/` holds."""

import re
import shlex
from pathlib import Path

import yaml

from moorage.cli.server import server
from moorage.server.settings import read_settings_file

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFEST = DEPLOY / "kubernetes/server.yml"


def test_each_starts_the_server_with_flags_and_settings_that_it_has(tmp_path):
    objects = {each["kind"]: each for each in yaml.safe_load_all(MANIFEST.read_text())}
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    unit = re.search("ExecStart=(.*)", (DEPLOY / "systemd/moorage.service").read_text())[1]
    image = yaml.safe_load(re.search("ENTRYPOINT (.*)", (DEPLOY / "Dockerfile").read_text())[1])
    for command in (shlex.split(unit), image + container["args"]):
        given = server.make_context("server", command[2:]).params
        assert [given["port"], given["console_port"], given["ssh_port"]] == [
            p["containerPort"] for p in container["ports"]
        ]
    (settings := tmp_path / "config.yml").write_text(objects["ConfigMap"]["data"]["config.yml"])
    _, projects = read_settings_file(settings)
    assert [each.settings.namespace for each in projects["main"]] == ["moorage"]


def test_a_cluster_accepts_the_manifest(kube):
    # A dry run creates no namespace for the objects that follow.
    text = MANIFEST.read_text().replace("namespace: moorage-server", "namespace: moorage")
    said = kube.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", stdin=text)
    assert len(said.splitlines()) == len(list(yaml.safe_load_all(text)))
