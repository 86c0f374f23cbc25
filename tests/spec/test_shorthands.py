"""What each shorthand expands to on the wire."""

import pytest

from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document
from moorage.spec.ranges import CountRange, Range, SizeRange
from moorage.spec.resources import Resources
from moorage.spec.validation import validate


def span(low, high):
    return {"min": low, "max": high}


def gpu(**fields):
    unset = dict.fromkeys(["vendor", "name", "memory", "total_memory", "compute_capability"])
    return {**unset, "count": span(1, None), **fields}


def repo(**fields):
    unset = dict.fromkeys(["local_path", "url", "branch", "hash"])
    return [{**unset, "path": ".", "if_exists": "error", **fields}]


def ports(local, container):
    return {"local_port": local, "container_port": container}


def expanded(text):
    return parse_configuration(Document(text)).model_dump(mode="json")


RESOURCES = {
    "a single value is exact": ("memory", 16, span(16, 16)),
    "units in any case, with spaces": ("memory", "512 mb .. 1Tb", span(0.5, 1024)),
    "each end has its own unit": ("memory", "1..2TB", span(1, 2048)),
    "open lower end": ("memory", "..8GB", span(None, 8)),
    "range as a mapping": ("memory", {"min": "1GB"}, span(1, None)),
    "disk": ("disk", "200GB..", {"size": span(200, None)}),
    "no disk": ("disk", None, None),
    "shared memory": ("shm_size", "1.5GB", 1.5),
    "cores": ("cpu", 4, {"arch": None, "count": span(4, 4)}),
    "architecture alone": ("cpu", "ARM", {"arch": "arm", "count": span(2, None)}),
    "architecture last": ("cpu", "8..:x86", {"arch": "x86", "count": span(8, None)}),
    "cores as a range mapping": ("cpu", {"max": 4}, {"arch": None, "count": span(None, 4)}),
    "GPU count": ("gpu", 0, gpu(count=span(0, 0))),
    "GPU memory": ("gpu", "24GB..", gpu(memory=span(24, None))),
    "GPU names": ("gpu", "A10, L4:2", gpu(name=["A10", "L4"], count=span(2, 2))),
    "a number without a unit is a count": (
        "gpu",
        "A100:80",
        gpu(name=["A100"], count=span(80, 80)),
    ),
    "GPU parts in any order": (
        "gpu",
        "1..4:80GB:NVIDIA:h100",
        gpu(vendor="nvidia", name=["h100"], count=span(1, 4), memory=span(80, 80)),
    ),
    "vendor alias": ("gpu", "tt", gpu(vendor="tenstorrent")),
    "TPU prefix": ("gpu", "tpu-v6e-8", gpu(name=["v6e-8"])),
    "a card newer than the catalog": ("gpu", "R200", gpu(name=["R200"])),
    "commas split only the shorthand": ("gpu", {"name": "A,B"}, gpu(name=["A,B"])),
    "compute capability": ("gpu", {"compute_capability": 7.5}, gpu(compute_capability=[7, 5])),
}


@pytest.mark.parametrize(("field", "written", "expected"), RESOURCES.values(), ids=list(RESOURCES))
def test_resources(field, written, expected):
    defaults = {
        "cpu": {"arch": None, "count": span(2, None)},
        "memory": span(8, None),
        "shm_size": None,
        "gpu": gpu(count=span(0, None)),
        "disk": {"size": span(100, None)},
    }
    resources = validate(Resources, {field: written})
    assert resources.model_dump(mode="json") == {**defaults, field: expected}
    assert resources in {validate(Resources, resources.model_dump(mode="json"))}


TASK = "type: task\nimage: ubuntu\n"
SERVICE = "type: service\nimage: nginx\nport: 80\n"
FLEET = "type: fleet\n"
FIELDS = {
    "duration": (TASK, "max_duration: 2h", 7200),
    "duration without a unit": (TASK, "stop_duration: '90'", 90),
    "off": (TASK, "max_duration: off", "off"),
    "true is the default": (TASK, "max_duration: true", None),
    "-1 is off for idleness": (TASK, "idle_duration: -1", "off"),
    "Python 3.10 unquoted": ("type: task\ncommands: [a]\n", "python: 3.10", "3.10"),
    "numbers as text": (TASK, "commands: [1, 2.5]", ["1", "2.5"]),
    "text as a number": (TASK, "nodes: '2'", 2),
    "env list": (TASK, "env: [A=b=c, B=, C]", {"A": "b=c", "B": "", "C": {"key": "C"}}),
    "env mapping": (TASK, "env: {A: 1, B: $C}", {"A": "1", "B": "$C"}),
    "ports": (
        TASK,
        "ports: [8080, '80:81', '*:82']",
        [ports(8080, 8080), ports(80, 81), ports(None, 82)],
    ),
    "mounts": (
        TASK,
        "volumes: ['data:/a//b/', '/host:/c', {name: [x, z], path: /d}]",
        [
            {"name": "data", "path": "/a/b"},
            {"instance_path": "/host", "path": "/c", "optional": False},
            {"name": ["x", "z"], "path": "/d"},
        ],
    ),
    "files": (
        TASK,
        r"files: [a, 'C:\data:/data']",
        [{"local_path": "a", "path": "a"}, {"local_path": r"C:\data", "path": "/data"}],
    ),
    "local repo": (TASK, "repos: ['..:/src']", repo(local_path="..", path="/src")),
    "scp-style repo": (TASK, "repos: ['git@h:o/r:~/r']", repo(url="git@h:o/r", path="~/r")),
    "repo URL with a port": (TASK, "repos: ['https://h:81/r']", repo(url="https://h:81/r")),
    "repo URL and path": (TASK, "repos: ['https://h/r:/s']", repo(url="https://h/r", path="/s")),
    "retry": (TASK, "retry: {duration: 1d}", {"on_events": None, "duration": 86400}),
    "retry flag": (TASK, "retry: true", True),
    "references": (
        TASK,
        "fleets: [a, p/b]",
        [{"project": None, "name": "a"}, {"project": "p", "name": "b"}],
    ),
    "instances": (
        TASK,
        "instances: [a, {hostname: h}, {fleet: f, instance: 0}]",
        [
            {"name": "a"},
            {"hostname": "h"},
            {"fleet": {"project": None, "name": "f"}, "instance": 0},
        ],
    ),
    "one cron": (TASK, "schedule: {cron: 0 9 * * mon-fri}", {"cron": ["0 9 * * mon-fri"]}),
    "a service's port": ("type: service\nimage: a\n", "port: 8000", ports(80, 8000)),
    "replicas start at 0": (
        SERVICE + "scaling: {metric: rps, target: 1}\n",
        "replicas: ..2",
        span(0, 2),
    ),
    "model": (
        SERVICE,
        "model: llama",
        {"type": "chat", "name": "llama", "format": "openai", "prefix": "/v1"},
    ),
    "gateway": (SERVICE, "gateway: g", {"project": None, "name": "g"}),
    "no gateway": (SERVICE, "gateway: false", False),
    "fixed nodes": (FLEET, "nodes: 2", {"min": 2, "target": 2, "max": 2}),
    "template fleet": (FLEET, "nodes: 0..", {"min": 0, "target": 0, "max": None}),
    "node target": (FLEET, "nodes: {target: 1, max: 4}", {"min": 0, "target": 1, "max": 4}),
    "blocks": (FLEET, "blocks: auto", "auto"),
    "runtime": (FLEET, "runtime: process", "process"),
    "volume size": ("type: volume\nbackend: kubernetes\n", "size: 1TB", 1024),
    "no certificate": ("type: gateway\nbackend: aws\nregion: r\n", "certificate: null", None),
    "preset model": ("type: preset\n", "model: org/m", {"repo": "org/m", "name": None}),
}


@pytest.mark.parametrize(("start", "line", "expected"), FIELDS.values(), ids=list(FIELDS))
def test_field(start, line, expected):
    field = line.partition(":")[0]
    assert expanded(start + line)[field] == expected


SAME = {
    "replicas as a list of groups": (
        SERVICE + "replicas: [{count: 1, router: {type: sglang}}]",
        SERVICE + "groups: [{name: '0', replicas: 1, router: {type: smg}}]",
    ),
    "a preset's base": ("type: preset\nbase: m", "type: preset\nmodel: {base: m}"),
    "null for an optional field": (TASK + "name: null\nretry: null\nnodes: null", TASK),
}


@pytest.mark.parametrize(("one", "other"), SAME.values(), ids=list(SAME))
def test_other_spellings(one, other):
    assert expanded(one) == expanded(other)


def test_our_own_fleet_keys_stay_off_the_wire_until_set():
    assert expanded(FLEET).keys() & {"runtime", "queue"} == set()


@pytest.mark.parametrize("text", ["8GB", "512MB..1TB", "1.5GB..", "..24GB"])
def test_sizes_print_as_written(text):
    assert str(validate(SizeRange, text)) == text


def test_a_range_includes_its_ends():
    counts = validate(CountRange, "2..4")
    assert [n for n in range(6) if n in counts] == [2, 3, 4]
    assert counts == Range[int](min=2, max=4)
