"""A JSON Schema of the format as people write it, shorthands included."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from moorage.spec.configuration import Configuration


class _AsWritten(GenerateJsonSchema):
    """Describes what validation takes in, which is more than the fields' own types."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {**super().int_schema(schema), "type": ["integer", "string"], "pattern": "^[0-9]+$"}

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {
            **super().float_schema(schema),
            "type": ["number", "string"],
            "pattern": "^[0-9.]+$",
        }

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        mapping = super().model_schema(schema)
        # Keywords about properties say nothing of a scalar, so one schema serves both forms.
        return {**mapping, "type": ["object", *schema["cls"].shorthand]}


def json_schema() -> dict[str, Any]:
    generated = TypeAdapter(Configuration).json_schema(schema_generator=_AsWritten)
    definitions = generated["$defs"]
    _allow_other_spellings(definitions)

    # With `if` and `then`, an editor reports the mistakes of the file's own type and no others.
    references: dict[str, list[JsonSchemaValue]] = {}
    for reference in generated["anyOf"]:
        model = definitions[reference["$ref"].rpartition("/")[2]]
        references.setdefault(model["properties"]["type"]["const"], []).append(reference)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Moorage configuration",
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(references)}},
        "allOf": [
            {
                "if": {"required": ["type"], "properties": {"type": {"const": kind}}},
                "then": models[0] if len(models) == 1 else {"anyOf": models},
            }
            for kind, models in references.items()
        ],
        "$defs": definitions,
    }


def _allow_other_spellings(definitions: dict[str, Any]) -> None:
    """Admit the mappings that are rewritten or completed before their fields are checked."""
    definitions["Cpu"]["properties"] |= definitions["CountRange"]["properties"]
    for name in ("NodeGroup", "Nodes", "Preset", "ReplicaGroup"):
        del definitions[name]["required"]
    definitions["Preset"]["anyOf"] = [{"required": [key]} for key in ("model", "base", "repo")]

    group = definitions["ReplicaGroup"]
    group["properties"]["count"] = group["properties"]["replicas"]
    group["anyOf"] = [{"required": ["replicas"]}, {"required": ["count"]}]
    definitions["Service"]["properties"]["replicas"]["anyOf"].append(
        {"type": "array", "items": {"$ref": "#/$defs/ReplicaGroup"}}
    )
