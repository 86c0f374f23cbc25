"""Whatever comes in, the outcome is a configuration that survives the wire, or a `SpecError`."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import yaml
from hypothesis import strategies as st

from moorage.spec.configuration import CONFIGURATION, parse_configuration
from moorage.spec.document import Document
from moorage.spec.errors import SpecError
from moorage.spec.resources import Resources
from moorage.spec.submission import submission_problems, warnings
from moorage.spec.validation import validate
from tests.fuzz.inputs import assert_in_our_words, fuzz, mangled, paths

SAMPLES = """
- type: task
  python: 3.12
  env: [A=1, B]
  volumes: [v:/v, /h:/h]
  files: [a]
  repos: [.]
  retry: {on_events: [error], duration: 1h}
  schedule: {cron: 0 0 * * *}
  instances: [a, {fleet: f, instance: 0}]
  tags: {a: b}
  backend_options: [{type: vastai}]
  groups: [{commands: [a], ports: [80], resources: {gpu: "H100:80GB:2", cpu: "arm:4"}}]
- type: service
  port: 80
  model: m
  probes: [{type: http, headers: [{name: a, value: b}]}]
  rate_limits: [{rps: 1, key: {type: header, header: a}}]
  groups: [{replicas: 1..2, image: a, scaling: {metric: rps, target: 1}}]
- {type: dev-environment, ide: zed, inactivity_duration: 1h}
- {type: fleet, nodes: 0..2, ssh_config: {hosts: [a, {hostname: b, blocks: 2}]}}
- {type: volume, backend: aws, region: r, size: 1}
- {type: gateway, backend: aws, region: r}
- {type: preset, base: m, prompt: p, agent: {provider: codex}}
"""
WIRE_FORMS = [validate(CONFIGURATION, s).model_dump(mode="json") for s in yaml.safe_load(SAMPLES)]


FIELDS = [(wire, path) for wire in WIRE_FORMS for path in paths(wire)]
PIECES = [*"0189.:,/*=-~ \n\0²", "..", "GB", "h", "off", "auto", "H100", "tpu-", "arm", "A", "e9"]
words = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
keys = st.sampled_from(sorted({path[-1] for _, path in FIELDS if isinstance(path[-1], str)}))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | words,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(keys | st.integers(), inner, max_size=2)
    ),
    max_leaves=4,
)


def assert_survives_the_wire(kind, model):
    wire = json.loads(json.dumps(model.model_dump(mode="json", warnings="error"), allow_nan=False))
    assert validate(kind, wire) == model


def assert_usable_or_refused(read):
    try:
        configuration = read()
    except SpecError as error:
        assert_in_our_words(error)
        return
    assert_survives_the_wire(CONFIGURATION, configuration)
    submission_problems(configuration)
    warnings(configuration)


@fuzz(st.sampled_from(FIELDS), values, examples=500)
def test_any_value_in_any_field(field, value):
    wire, (*parents, last) = field
    data = parent = copy.deepcopy(wire)
    for step in parents:
        parent = parent[step]
    parent[last] = value
    assert_usable_or_refused(lambda: validate(CONFIGURATION, data))


sizes = st.floats(0, 10_000).map(lambda size: f"{size}MB")
gpu_parts = st.lists(st.sampled_from(["amd", "L4,A10", "1..4", "0.5GB.."]), min_size=1, unique=True)


@fuzz(sizes, gpu_parts, st.integers(0, 512))
def test_resources_survive_the_wire(size, gpu, cores):
    written = {"memory": f"{size}..", "shm_size": size, "gpu": ":".join(gpu), "cpu": f"..{cores}"}
    assert_survives_the_wire(Resources, validate(Resources, written))


YAML_PIECES = [
    *"[]{},\n\t\"'\\|>?#%=",
    *("type: task\n", "a: ", "- ", "  ", "&a ", "*a ", "<<: ", "---\n", "1:2", "0x_", "2024-01-32"),
    *("!!int ", "!!float ", "!!set ", "!!binary ", "!!timestamp ", "!!omap ", "!!map ", "!x "),
]


@fuzz(st.lists(st.sampled_from(YAML_PIECES)).map("".join) | st.binary(), examples=400)
def test_any_file(content):
    with suppress(SpecError):
        parse_configuration(Document(content))


EXAMPLES = sorted((Path(__file__).parents[2] / "examples").rglob("*.yml"))
FILES = [*map(Path.read_text, EXAMPLES), *map(yaml.safe_dump, yaml.safe_load(SAMPLES))]


@fuzz(mangled(*FILES), examples=150)
def test_a_file_with_a_few_mistakes(content):
    assert_usable_or_refused(lambda: parse_configuration(Document(content)))
