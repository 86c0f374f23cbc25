"""`type: preset`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.spec.base import BaseConfiguration, Model, exclusive
from moorage.spec.env import Env
from moorage.spec.errors import Problem
from moorage.spec.profiles import ProfileFields
from moorage.spec.references import GatewayChoice
from moorage.spec.scalars import Count, PositiveCount, matching, read_with
from moorage.spec.validation import expected, refuse

_DEFAULT_INPUT_TOKENS = 1024

_Text = Annotated[str, matching(r"(?s)\s*\S.*", "some text")]


class ExactModel(Model):
    """One model, served as it is. Shorthand: its repository."""

    shorthand = ("string",)
    written_as = "a model's repository, or a mapping"

    repo: _Text
    """The model's repository or path."""
    name: _Text | None = None
    """What clients ask for. `repo` if unset."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"repo": value} if isinstance(value, str) else value


class ModelFamily(Model):
    """A model, or any variant of it that the search finds."""

    base: _Text
    """The base model's repository."""


class PromptFile(Model):
    """Instructions kept in a file."""

    written_as = "some text, or a mapping"

    path: _Text
    """Relative to the configuration file."""


class Agent(Model):
    """The coding agent that does the search."""

    provider: Literal["claude", "codex"]
    """Whose agent."""
    model: str | None = None
    """The model that it uses."""
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    """How hard it thinks. `max` is for `claude` only."""

    def conflicts(self) -> Iterator[Problem]:
        if (self.provider, self.effort) == ("codex", "max"):
            yield Problem(("effort",), "codex goes up to xhigh")


def _model(value: object) -> Model:
    is_family = isinstance(value, ModelFamily) or (isinstance(value, dict) and "base" in value)
    return (ModelFamily if is_family else ExactModel).model_validate(value)


def _prompt(value: object) -> str | PromptFile:
    return value if isinstance(value, str) and value.strip() else PromptFile.model_validate(value)


class Preset(ProfileFields, BaseConfiguration):
    """An automated search for a good way to serve a model. Moorage refuses it."""

    type: Literal["preset"] = "preset"
    model: Annotated[ExactModel | ModelFamily, read_with(_model, ExactModel | ModelFamily)]
    """The model to serve. One of `model`, `base` and `repo` is required."""
    base: _Text | None = None
    """Short for `model: {base: ...}`."""
    repo: _Text | None = None
    """Short for `model: {repo: ...}`."""
    prompt: Annotated[str | PromptFile, read_with(_prompt, str | PromptFile)] | None = None
    """Further instructions for the agent."""
    agent: Agent | None = None
    """The agent that does the search."""
    trials: PositiveCount | None = None
    """How many setups to try."""
    previous: tuple[str, ...] | None = None
    """Earlier presets to learn from."""
    baseline: bool | None = None
    """Measure an untuned setup first. True if unset."""
    min_context_length: PositiveCount | None = None
    """The shortest acceptable context, in tokens."""
    max_ttft: PositiveCount | None = None
    """The longest acceptable time to the first token."""
    concurrency: PositiveCount | None = None
    """How many requests the benchmark sends at once."""
    dataset: _Text | None = None
    """The benchmark's prompts. Synthetic ones if unset."""
    input_tokens: PositiveCount | None = None
    """The length of a synthetic prompt. 1024 if unset."""
    output_tokens: Annotated[PositiveCount, Field(ge=2)] | None = None
    """The length of the reply to one. 1024 if unset."""
    shared_prefix_tokens: Count | None = None
    """How many tokens all synthetic prompts start with. 0 if unset."""
    gateway: GatewayChoice | None = None
    """The gateway for the service."""
    env: Env = {}
    """Environment variables."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        match [key for key in ("model", "base", "repo") if value.get(key) is not None]:
            case ["base" | "repo" as key]:
                return {**value, "model": {key: value[key]}, key: None}
            case [first, second, *_]:
                refuse([Problem((second,), f'cannot be combined with "{first}"')])
        return value

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        yield from exclusive(
            self, "dataset", "input_tokens", "output_tokens", "shared_prefix_tokens"
        )
        if self.dataset == "random":
            yield Problem(("dataset",), "leave it out to get synthetic prompts")
        input_tokens = self.input_tokens or _DEFAULT_INPUT_TOKENS
        if (self.shared_prefix_tokens or 0) >= input_tokens:
            message = expected(
                f"less than the {input_tokens} input tokens", self.shared_prefix_tokens
            )
            yield Problem(("shared_prefix_tokens",), message)
