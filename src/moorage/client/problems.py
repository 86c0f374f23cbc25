"""What is wrong with a configuration on this machine, collected so that all is said at once."""

import os
from collections.abc import Mapping, Sequence

from moorage.client.errors import Refused
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import Problem, Problems, SpecError
from moorage.spec.interpolation import escape
from moorage.wire.errors import FieldProblem


def refusal(problems: Problems, of_the_server: Sequence[FieldProblem] = ()) -> Refused:
    both = [*problems, *(Problem(tuple(each["path"]), each["message"]) for each in of_the_server)]
    found = [FieldProblem(path=list(each.path), message=each.message) for each in both]
    return Refused(str(SpecError(both)), found)


def resolve_env(env: Mapping[str, str | FromEnvironment], problems: Problems) -> dict[str, str]:
    """Copy from this shell the variables that have no value."""
    values = {}
    for name, value in env.items():
        if isinstance(value, str):
            values[name] = value
        elif value.key in os.environ:
            values[name] = escape(os.environ[value.key])
        else:
            advice = f"Export it, or pass -e {name}=VALUE"
            problems.append(
                Problem(("env", name), f"{value.key} is not set in this shell. {advice}")
            )
    return values
