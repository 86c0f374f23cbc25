"""`moorage validate`, `moorage schema` and the reference page."""

import json

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from moorage.cli.validate import schema, validate
from moorage.spec.errors import SpecError
from moorage.spec.task import Task
from scripts import configuration_reference

TASK = "type: task\nimage: ubuntu\nresources: {gpu: 'H100:8'}\n"


@pytest.mark.parametrize(("flags", "read"), [([], yaml.safe_load), (["--json"], json.loads)])
def test_validate_prints_the_wire_form(tmp_path, monkeypatch, flags, read):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".dstack.yml").write_text(TASK)
    result = CliRunner().invoke(validate, flags)
    expected = Task(image="ubuntu", resources={"gpu": "H100:8"}).model_dump(mode="json")
    assert (result.exit_code, read(result.stdout), result.stderr) == (0, expected, "")


def test_validate_warns_of_what_only_a_submission_would_refuse():
    text = "type: fleet\nresources:\n  gpu: H1000\n  gpu: H2000\n"
    result = CliRunner().invoke(validate, ["-f", "-"], input=text)
    assert result.exit_code == 0
    assert result.stderr.splitlines() == [
        'warning: <stdin>:1: a fleet needs "nodes" or "ssh_config"',
        "warning: <stdin>:4: resources.gpu: replaces the same key on line 3",
        'warning: <stdin>:4: resources.gpu: unknown model "H2000". Did you mean "H200"?',
    ]


def test_validate_leaves_a_refusal_to_the_main_command():
    result = CliRunner().invoke(validate, ["-f", "-"], input=TASK + "nodes: 0")
    assert isinstance(result.exception, SpecError)
    assert result.output == ""


@pytest.fixture(scope="module")
def editor():
    printed = json.loads(CliRunner().invoke(schema).stdout)
    Draft202012Validator.check_schema(printed)
    return Draft202012Validator(printed)


SCHEMA_CASES = {
    "shorthands": (
        TASK + "ports: [80, '*:81']\nvolumes: [a:/b]\nmax_duration: off\nenv: [A]",
        True,
    ),
    "cores as a range": ("{type: task, image: a, resources: {cpu: {min: 1}}}", True),
    "unnamed group": ("{type: task, groups: [{commands: [a]}]}", True),
    "older spellings": ("{type: service, port: 80, replicas: [{count: 1, image: a}]}", True),
    "nodes without a target": ("{type: fleet, nodes: {max: 2}, queue: true}", True),
    "a preset's base": ("{type: preset, base: m}", True),
    "no type": ("image: a", False),
    "unknown key": (TASK + "comands: [a]", False),
    "unknown nested key": ("{type: task, resources: {gpu: {cuont: 1}}}", False),
    "another type's key": (TASK + "port: 80", False),
    "missing key": ("{type: service, image: a}", False),
    "scalar for a list": (TASK + "backends: aws", False),
    "out of bounds": (TASK + "priority: 101", False),
}


@pytest.mark.parametrize(("text", "valid"), SCHEMA_CASES.values(), ids=list(SCHEMA_CASES))
def test_schema(editor, text, valid):
    assert editor.is_valid(yaml.safe_load(text)) is valid


def test_the_reference_page_is_current():
    page = configuration_reference.PAGE.read_text(encoding="utf-8")
    assert page == configuration_reference.render(), "run scripts/configuration_reference.py"
