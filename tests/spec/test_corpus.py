"""Public dstack files get the verdicts and values that dstack's own parser gave them."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from moorage.spec.configuration import CONFIGURATION, parse_configuration
from moorage.spec.document import read_document
from moorage.spec.errors import SpecError
from moorage.spec.fleet import Fleet
from moorage.spec.schema import json_schema
from moorage.spec.validation import validate

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"

pytestmark = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="there is no corpus beside the checkout"
)


@pytest.fixture(scope="module")
def accepted():
    """The data and the configuration of each file that parses, by name."""
    parsed = {}
    for path in CORPUS.glob("*.dstack.yml"):
        try:
            document = read_document(str(path))
            parsed[path.name] = (document.data, parse_configuration(document))
        except SpecError:
            continue
    return parsed


def written(model, *path):
    """The value at a path, if the file sets it."""
    for field in path:
        if model is None or field not in model.model_fields_set:
            return None
        model = getattr(model, field)
    return model


def ends(span):
    return span and [span.min, span.max]


def present(fields):
    return {name: value for name, value in fields.items() if value}


def normal(configuration):
    resources = written(configuration, "resources")
    nodes = written(configuration, "nodes")
    hardware = {
        "cpu": ends(written(resources, "cpu", "count")),
        "memory_gb": ends(written(resources, "memory")),
        "disk_gb": ends(written(resources, "disk", "size")),
        "gpu_count": ends(written(resources, "gpu", "count")),
        "gpu_memory_gb": ends(written(resources, "gpu", "memory")),
        "gpu_names": [name.lower() for name in written(resources, "gpu", "name") or ()],
    }
    return present(
        {
            "type": configuration.type,
            "name": configuration.name,
            "resources": present(hardware),
            "nodes": ends(nodes) if isinstance(configuration, Fleet) else nodes and [nodes, nodes],
            "replicas": configuration.type == "service" and ends(configuration.replicas),
        }
    )


def test_verdicts_and_values(accepted):
    verdicts = json.loads((CORPUS / "expected.json").read_text())
    expected = {
        name: verdict["normal"] for name, verdict in verdicts.items() if verdict["accepted"]
    }
    assert {
        name: normal(configuration) for name, (_, configuration) in accepted.items()
    } == expected


def test_the_wire_form_reads_back(accepted):
    for _, configuration in accepted.values():
        assert validate(CONFIGURATION, configuration.model_dump(mode="json")) == configuration


def test_the_schema_accepts_what_we_accept(accepted):
    schema = Draft202012Validator(json_schema())
    assert [name for name, (data, _) in accepted.items() if not schema.is_valid(data)] == []
