"""Flags that override fields of a configuration, and the profile beneath both."""

import os
from pathlib import Path
from typing import Any, TypeVar

import click

from moorage.cli.options import together
from moorage.spec.base import Model
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import SpecError
from moorage.spec.profiles import Profile, find_profile
from moorage.spec.resources import Resources
from moorage.spec.runs import BaseRun
from moorage.spec.validation import validate
from moorage.wire.home import Home

Run = TypeVar("Run", bound=BaseRun)
M = TypeVar("M", bound=Model)
Flags = dict[str, Any]

resource_options = together(
    click.option("--cpu", metavar="SPEC", help="Cores, such as 4, 2.. or arm:8."),
    click.option("--gpu", metavar="SPEC", help="GPUs, such as 1, 24GB.. or H100:8."),
    click.option("--memory", metavar="RANGE", help="RAM, such as 64GB.."),
    click.option("--disk", metavar="RANGE", help="Disk space, such as 200GB.."),
)
profile_options = together(
    click.option("--profile", metavar="NAME", help="Take unset fields from this profile."),
    click.option("--no-profile", is_flag=True, help="Use no profile, not even a default one."),
    click.option("--fleet", multiple=True, metavar="NAME", help="Use this fleet. Repeatable."),
    click.option("-b", "--backend", multiple=True, metavar="NAME", help="Repeatable."),
    click.option("-r", "--region", multiple=True, metavar="NAME", help="Repeatable."),
    click.option("--instance-type", multiple=True, metavar="NAME", help="Repeatable."),
    click.option("--max-price", metavar="DOLLARS", help="The most to pay for an instance-hour."),
    click.option("--max-duration", metavar="DURATION", help="The longest that a job may run."),
    click.option("-R", "--reuse", is_flag=True, help="Use existing instances only."),
    click.option("--dont-destroy", is_flag=True, help="Keep a created instance however idle."),
    click.option("--idle-duration", metavar="DURATION", help="Keep a created instance this long."),
    click.option("--spot", is_flag=True, help="Use spot instances only."),
    click.option("--on-demand", is_flag=True, help="Use on-demand instances only."),
    click.option("--spot-auto", is_flag=True, help="Use either."),
    click.option("--spot-policy", metavar="POLICY", help="spot, on-demand or auto."),
    click.option("--retry", is_flag=True, help="Retry on any failure, as retry: true does."),
    click.option("--no-retry", is_flag=True, help="Never retry."),
    click.option("--retry-duration", metavar="DURATION", help="Retry, with this retry.duration."),
)


def profile_of(flags: Flags) -> Profile | None:
    if flags["no_profile"] or (not flags["profile"] and os.environ.get("DSTACK_NO_PROFILE")):
        return None
    name = flags["profile"] or os.environ.get("DSTACK_PROFILE") or None
    return find_profile(name, [Path(".dstack"), Home().path, Path.home() / ".dstack"])


def env_of(flags: Flags) -> dict[str, str | FromEnvironment]:
    split = (assignment.partition("=") for assignment in flags["env"])
    return {name: value if equals else FromEnvironment(key=name) for name, equals, value in split}


def with_overrides(run: Run, flags: Flags) -> Run:
    resources = {field: (f"--{field}", flags[field]) for field in ("cpu", "gpu", "memory", "disk")}
    fields = _parse_fields(Profile, _profile_fields(flags))
    fields["resources"] = run.resources.model_copy(update=_parse_fields(Resources, resources))
    return run.model_copy(update=fields)


def parse_flag(flag: str, kind: type[M], value: object) -> M:
    try:
        return validate(kind, value)
    except SpecError as error:
        raise click.BadParameter(error.problems[0].message, param_hint=flag) from None


def _parse_fields(kind: type[Model], given: dict[str, tuple[str, object]]) -> dict[str, object]:
    """`given` has, for each field, the flag that sets it and that flag's value."""
    return {
        field: getattr(parse_flag(flag, kind, {field: value}), field)
        for field, (flag, value) in given.items()
        if value is not None
    }


def _profile_fields(flags: Flags) -> dict[str, tuple[str, object]]:
    def one_of(**meanings: object) -> tuple[str, object]:
        given = {f"--{name.replace('_', '-')}": v for name, v in meanings.items() if flags[name]}
        if len(given) > 1:
            raise click.UsageError(f"{' and '.join(given)} cannot be combined.")
        return next(iter(given.items()), ("", None))

    return {
        "fleets": one_of(fleet=flags["fleet"]),
        "backends": one_of(backend=flags["backend"]),
        "regions": one_of(region=flags["region"]),
        "instance_types": one_of(instance_type=flags["instance_type"]),
        "max_price": one_of(max_price=flags["max_price"]),
        "max_duration": one_of(max_duration=flags["max_duration"]),
        "creation_policy": one_of(reuse="reuse"),
        "idle_duration": one_of(dont_destroy="off", idle_duration=flags["idle_duration"]),
        "spot_policy": one_of(
            spot="spot", on_demand="on-demand", spot_auto="auto", spot_policy=flags["spot_policy"]
        ),
        "retry": one_of(
            retry=True, no_retry=False, retry_duration={"duration": flags["retry_duration"]}
        ),
    }
