"""The expressions of a run that are filled in before it is submitted."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from moorage.spec.errors import Problem, Problems
from moorage.spec.interpolation import escape, interpolate


def fill_in(data: dict[str, Any], arguments: Sequence[str], environ: Mapping[str, str]) -> Problems:
    """Change a dumped configuration in place. Secrets and addresses are left for the launch."""
    problems = Problems()
    _fill_commands(data, arguments, problems)

    for field, text in (data["registry_auth"] or {}).items():
        with problems.blaming("registry_auth", field):
            shell = {name: escape(value) for name, value in environ.items()}
            data["registry_auth"][field] = interpolate(
                text, {"env": shell}, keep=["secrets"], keep_escapes=True
            )

    for index, probe in enumerate(data.get("probes") or ()):
        texts = [(probe, "url"), (probe, "body"), *((each, "value") for each in probe["headers"])]
        with problems.blaming("probes", index):
            for owner, field in texts:
                owner[field] = owner[field] and interpolate(owner[field], {"env": environ})
    return problems


def _fill_commands(data: dict[str, Any], arguments: Sequence[str], problems: Problems) -> None:
    groups = [(("groups", index), group) for index, group in enumerate(data.get("groups") or ())]
    uses_arguments = False
    for path, owner in [((), data), *groups]:
        for index, command in enumerate(owner.get("commands", ())):
            with problems.blaming(*path, "commands", index):
                owner["commands"][index] = _with_arguments(command, arguments)
                uses_arguments |= owner["commands"][index] != _with_arguments(command, ())
    if arguments and not uses_arguments:
        unused = f"no entry has ${{{{ run.args }}}}, so nothing takes: {shlex.join(arguments)}"
        problems.append(Problem(("commands",), unused))


def _with_arguments(command: str, arguments: Sequence[str]) -> str:
    values = {"run": {"args": shlex.join(arguments)}}
    return interpolate(command, values, keep=["secrets", "groups"])
