"""What people are told about a file that is refused."""

import pytest
from pydantic import BaseModel, ValidationError

from moorage.spec.configuration import RunConfiguration, parse_configuration
from moorage.spec.document import Document
from moorage.spec.errors import Problem, SpecError
from moorage.spec.validation import problems_from

TASK = "type: task\nimage: ubuntu\n"
SERVICE = "type: service\nimage: nginx\nport: 80\n"
SCALING = "scaling: {metric: rps, target: 1}"

CASES = {
    "empty file": ("", '1: expected a mapping with "type", got nothing'),
    "misspelt type": (
        "type: servce",
        "1: type: expected task, service, dev-environment, fleet, volume, gateway or preset,"
        ' got "servce". Did you mean "service"?',
    ),
    "misspelt key": (TASK + "comands: [a]", '3: comands: unknown field. Did you mean "commands"?'),
    "misspelt nested key": (
        TASK + "resources:\n  gpu:\n    cuont: 1",
        '5: resources.gpu.cuont: unknown field. Did you mean "count"?',
    ),
    "misplaced key": (TASK + "gpu: 1", '3: gpu: unknown field. It belongs under "resources".'),
    "retired key": (
        TASK + "retry_policy: {}",
        '3: retry_policy: unknown field. Use "retry" instead.',
    ),
    "look-alike GPU": (
        TASK + "resources:\n  gpu: H10O:8",
        '4: resources.gpu: unknown model "H10O". Did you mean "H100"?',
    ),
    "repeated GPU part": (
        TASK + "resources: {gpu: 'H100:L4'}",
        '3: resources.gpu: "H100:L4" gives the name twice',
    ),
    "empty GPU part": (
        TASK + "resources: {gpu: 'L4:'}",
        '3: resources.gpu: "L4:" has an empty part',
    ),
    "Kubernetes unit": (
        TASK + "resources: {memory: 8Gi}",
        '3: resources.memory: expected a size such as 512MB, 24GB or 1TB, got "8Gi"',
    ),
    "reversed range": (
        TASK + "resources: {memory: 2TB..1}",
        "3: resources.memory: the range 2TB..1GB is empty: its lower end is above its upper end",
    ),
    "bare range": (
        TASK + "resources: {cpu: ..}",
        "3: resources.cpu: a range needs at least one end",
    ),
    "part of a core": (
        TASK + "resources: {cpu: 0.5}",
        '3: resources.cpu: expected a whole number, got "0.5"',
    ),
    "null resources": (TASK + "resources:", "3: resources: expected a mapping, got nothing"),
    "compound duration": (
        TASK + "max_duration: 1h30m",
        '3: max_duration: expected a duration such as 90s, 5m, 2h, 3d or 1w, or off, got "1h30m"',
    ),
    "flag for a number": (TASK + "nodes: yes", "3: nodes: expected a number, got true"),
    "scalar for a list": (TASK + "backends: aws", '3: backends: expected a list, got "aws"'),
    "misspelt choice": (
        TASK + "backends: [kubernets]",
        '3: backends[0]: unknown value "kubernets". Did you mean "kubernetes"?',
    ),
    "colon in a command": (
        TASK + "commands:\n  - ls\n  - echo a: b",
        '5: commands[1]: expected text, got a mapping; text that contains ": " needs quotes',
    ),
    "flag in env": (
        TASK + "env:\n  DEBUG: true",
        "4: env.DEBUG: expected text or a number, got true; put it in quotes",
    ),
    "repeated variable": (TASK + "env:\n  - A=1\n  - A", "5: env[1]: A is set twice"),
    "mount option": (
        TASK + "volumes: ['/a:/b:ro']",
        '3: volumes[0]: expected volume:/path or /host/path:/path, got "/a:/b:ro"',
    ),
    "relative mount": (
        TASK + "volumes: ['v:b']",
        '3: volumes[0]: expected an absolute path without "..", got "b"',
    ),
    "file without a target": (
        TASK + "files:\n  - local_path: a",
        "4: files[0].path: this field is required",
    ),
    "two repos": (TASK + "repos: [a, b]", "3: repos[1]: a run can have only one repo"),
    "bad tag": (
        TASK + "tags: {a b: c}",
        '3: tags.a b: expected a key of up to 60 letters, digits, _ and -, got "a b"',
    ),
    "a bad entry doesn't also make its list empty": (
        TASK + "retry: {on_events: [erro]}",
        '3: retry.on_events[0]: expected no-capacity, interruption or error, got "erro".'
        ' Did you mean "error"?',
    ),
    "no events": (TASK + "retry: {on_events: []}", "3: retry.on_events: may not be empty"),
    "cron that never fires": (
        TASK + "schedule: {cron: 0 0 30 2 *}",
        '3: schedule.cron[0]: "0 0 30 2 *" has a bad day-of-month',
    ),
    "cron that dstack's client can't read": (
        TASK + "schedule: {cron: 0 0 * * 7}",
        '3: schedule.cron[0]: expected weekdays within 0-6, got "7"',
    ),
    "nothing to run": ("type: task", '1: a task needs "commands" or "image"'),
    "two image sources": (TASK + "python: 3.12", '3: python: cannot be combined with "image"'),
    "nodes and groups": (
        TASK + "groups: [{}]\nnodes: 2",
        '4: nodes: cannot be combined with "groups"',
    ),
    "a group named like another's index": (
        TASK + "groups:\n  - name: '1'\n  - nodes: 2",
        '5: groups[1].name: another group is named "1"',
    ),
    "endless replicas": (
        SERVICE + "replicas: 3..",
        "4: replicas: needs an upper end, such as 3..6",
    ),
    "zero target": (
        SERVICE + "replicas: 1..2\nscaling:\n  metric: rps\n  target: 0",
        "7: scaling.target: expected more than 0, got 0",
    ),
    "range without scaling": (SERVICE + "replicas: 1..2", '4: replicas: a range needs "scaling"'),
    "scaling without a range": (
        SERVICE + "replicas: 2\n" + SCALING,
        '5: scaling: needs "replicas" to be a range, such as 1..4',
    ),
    "older spellings are named as written": (
        SERVICE + "replicas:\n  - name: a\n    count: 1..2",
        '6: replicas[0].count: a range needs "scaling"',
    ),
    "a field at both levels": (
        SERVICE + "groups:\n  - {replicas: 1, image: b}",
        "5: groups[0].image: is set at the top level too; keep one of the two",
    ),
    "two routers": (
        SERVICE + "groups:\n  - {replicas: 1, router: {}}\n  - {replicas: 1, router: {}}",
        "6: groups[1].router: only one group can be a router",
    ),
    "model without a format": (
        SERVICE + "model: {name: m}",
        "4: model.format: this field is required: openai or tgi",
    ),
    "body on a get": (
        SERVICE + "probes: [{type: http, method: get, body: b}]",
        "4: probes[0].body: a get request cannot have one",
    ),
    "repeated prefix": (
        SERVICE + "rate_limits: [{rps: 1}, {rps: 2}]",
        "4: rate_limits[1].prefix: an earlier limit has this prefix",
    ),
    "version without an editor": ("type: dev-environment\nversion: 1", '2: version: needs "ide"'),
    "target beyond the nodes": (
        "type: fleet\nnodes: {max: 2, target: 3}",
        "2: nodes.target: 3 is outside 0..2",
    ),
    "public cluster network": (
        "type: fleet\nssh_config: {hosts: [a], network: 8.0.0.0/8}",
        '2: ssh_config.network: expected a private network such as 10.0.0.0/24, got "8.0.0.0/8"',
    ),
    "another backend's volume field": (
        "type: volume\nbackend: lium\nsize: 1",
        "3: size: unknown field",
    ),
    "two preset models": (
        "type: preset\nbase: a\nrepo: b",
        '3: repo: cannot be combined with "base"',
    ),
}


def refusal(text):
    with pytest.raises(SpecError) as refused:
        parse_configuration(Document(text, "a.yml"))
    return str(refused.value).splitlines()


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=list(CASES))
def test_one_mistake_gives_one_line(text, expected):
    assert refusal(text) == [f"a.yml:{expected}"]


def test_all_mistakes_come_at_once_in_the_order_of_the_file():
    assert refusal("type: service\npriority: 101\nimag: a\nresources:\n  cpu: power") == [
        "a.yml:1: port: this field is required",
        "a.yml:2: priority: expected at most 100, got 101",
        'a.yml:3: imag: unknown field. Did you mean "image"?',
        'a.yml:5: resources.cpu: expected x86 or arm, got "power"',
    ]


def test_base_60_is_explained():
    assert refusal(TASK + "ports:\n  - 8080:22") == [
        "a.yml:4: ports[0]: expected at most 65535, got 484822",
        "a.yml:4: ports[0]: YAML reads 8080:22 as the number 484822; put it in quotes",
    ]


def test_a_configuration_inside_a_request_has_plain_paths():
    class Request(BaseModel):
        configuration: RunConfiguration

    with pytest.raises(ValidationError) as refused:
        Request.model_validate({"configuration": {"type": "task", "image": "a", "nodes": 0}})
    assert problems_from(refused.value.errors()) == [
        Problem(("configuration", "nodes"), "expected at least 1, got 0")
    ]


def test_unknown_parts_of_a_location_are_left_out():
    assert str(SpecError([Problem(("files", 0, "path"), "bad"), Problem((), "worse")])) == (
        "files[0].path: bad\nworse"
    )
