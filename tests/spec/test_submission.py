import pytest

from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document
from moorage.spec.submission import default_image_problems, submission_problems, warnings

TASK = "type: task\ncommands: [a]\n"
SERVICE = "type: service\nport: 80\n"
SSH = "type: fleet\nssh_config:\n  user: u\n  identity_file: k\n"

CASES = {
    "a plain task": (TASK + "name: train-1", []),
    "name": (
        TASK + "name: Train",
        [
            "name: expected 2 to 41 lower-case letters, digits and hyphens, starting with a letter,"
            ' got "Train"'
        ],
    ),
    "relative directory": (
        TASK + "working_dir: src",
        ['working_dir: expected an absolute path, got "src"'],
    ),
    "entrypoint": (
        TASK + "entrypoint: sh 'a",
        ["entrypoint: cannot be split into words: no closing quotation"],
    ),
    "variable name": (TASK + "env: {A=B: c}", ['env.A=B: expected a name without "=", got "A=B"']),
    "long window": (
        TASK + "utilization_policy: {min_gpu_utilization: 5, time_window: 2h}",
        ["utilization_policy.time_window: may be at most 1h"],
    ),
    "ARM without an image": (
        TASK + "resources: {cpu: arm}",
        ['resources.cpu: the default image is for x86; set "image"'],
    ),
    "AMD without an image": (
        TASK + "resources: {gpu: MI300X}",
        ['resources.gpu: the default image has no support for amd; set "image" or "docker"'],
    ),
    "AMD with a group's image": (
        SERVICE + "groups: [{replicas: 1, image: a, resources: {gpu: amd}}]",
        [],
    ),
    "addresses of nodes": (
        "type: task\ngroups:\n- nodes: 2\n  commands:\n"
        "  - ping ${{ groups[0].nodes[1].IP_ADDRESS }} $${{ groups[9] }}\n"
        "  - ping ${{ groups[0].nodes[2].IP_ADDRESS }}\n"
        "  - ping ${{ groups[1].nodes[0].IP_ADDRESS }}\n"
        "  - ping ${{groups[0].replicas[0].IP_ADDRESS}}\n",
        [
            "groups[0].commands[1]: nodes[2] may not exist: groups[0] is sure to have only 2",
            "groups[0].commands[2]: there is no groups[1]; they are counted from 0",
            "groups[0].commands[3]: expected groups[i].nodes[j].IP_ADDRESS,"
            ' got "groups[0].replicas[0].IP_ADDRESS"',
        ],
    ),
    "probes": (
        SERVICE + f"image: a\nprobes: {[{'type': 'http', 'timeout': 291 + n} for n in range(11)]}",
        ["probes: may have at most 10 entries", "probes[10].timeout: may be at most 5m"],
    ),
    "a fleet of neither kind": ("type: fleet", ['a fleet needs "nodes" or "ssh_config"']),
    "a fleet of both kinds": (
        SSH + "  hosts: [a]\nnodes: 1\nregions: [r]",
        [
            'nodes: cannot be combined with "ssh_config"',
            'regions: cannot be combined with "ssh_config"',
        ],
    ),
    "env on a backend fleet": (
        "type: fleet\nnodes: 1\nenv: [A=1]",
        ['env: only a fleet with "ssh_config" can have it'],
    ),
    "no hosts": (SSH + "  hosts: []", ["ssh_config.hosts: may not be empty"]),
    "a host twice": (
        SSH + "  hosts: [a, {hostname: a, port: 23}, {hostname: a, port: 22}]",
        ["ssh_config.hosts[2]: this host is already listed"],
    ),
    "hosts without a login": (
        "type: fleet\n"
        "ssh_config: {hosts: [{hostname: a, user: u}, {hostname: b, identity_file: k}]}",
        [
            'ssh_config.hosts[0]: needs "identity_file", here or in "ssh_config"',
            'ssh_config.hosts[1]: needs "user", here or in "ssh_config"',
        ],
    ),
    "cluster addresses": (
        SSH + "  network: 10.0.0.0/8\n  hosts: [a, {hostname: b, internal_ip: 10.0.0.1}]",
        [
            'ssh_config.network: cannot be combined with "internal_ip"',
            'ssh_config.hosts[0]: needs "internal_ip", since other hosts have one',
        ],
    ),
    "a volume without a size": (
        "type: volume\nbackend: kubernetes",
        ['a volume needs "size" or "claim_name"'],
    ),
    "cleaning up an adopted volume": (
        "type: volume\nbackend: lium\nvolume_id: v\nauto_cleanup_duration: 1d",
        ['auto_cleanup_duration: cannot be combined with "volume_id"'],
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=list(CASES))
def test_submission_problems(text, expected):
    configuration = parse_configuration(Document(text))
    problems = [*submission_problems(configuration), *default_image_problems(configuration)]
    assert [problem.describe() for problem in problems] == expected


def test_only_near_misses_of_gpu_names_are_warned_about():
    configuration = parse_configuration(Document(TASK + "resources: {gpu: 'L4,H1000,Trainium'}"))
    assert [warning.describe() for warning in warnings(configuration)] == [
        'resources.gpu: unknown model "H1000". Did you mean "H100"?'
    ]
