"""Finding the runs that an `after` names. Finished ones are only in the database."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from moorage.control.state import State
from moorage.model.pipeline import why_never_done
from moorage.model.run import Run
from moorage.model.run_spec import RunSpec
from moorage.spec.errors import Problem, SpecError, did_you_mean, show


class Outdated(Exception):
    """A run has ended since it was read, so it must be read again."""


@dataclass(frozen=True, slots=True)
class History:
    """What was read before a transaction."""

    latest: Mapping[str, Run] = field(default_factory=dict)
    """By name."""
    recent_names: Collection[str] = ()


def predecessors(
    state: State, project_id: str, spec: RunSpec, history: History, upcoming: Collection[str] = ()
) -> list[Run]:
    """The latest run of each name, except those that will be submitted first, or `SpecError`."""
    found, problems = [], []
    for index, name in enumerate(spec.configuration.after or ()):
        if name in upcoming:
            continue
        live = state.run_named(project_id, name)
        run = live or history.latest.get(name)
        if name == spec.run_name:
            fault = "a run cannot come after itself"
        elif run is None:
            fault = f"there is no run {show(name)}.{did_you_mean(name, history.recent_names)}"
        elif not live and not run.is_finished:
            raise Outdated
        elif endless := why_never_done(run):
            fault = f'"{name}" {endless}, so it is never done'
        elif spec.run_name in set(_awaited_names(state, run)):
            fault = f'this is circular: "{name}" is waiting for "{spec.run_name}"'
        else:
            found.append(run)
            continue
        problems.append(Problem(("after", index), fault))
    if problems:
        raise SpecError(problems)
    return found


def _awaited_names(state: State, run: Run) -> Iterator[str]:
    """Of all that must end before it can, at any remove."""
    seen, pending = {run.id}, [run]
    while pending:
        run = pending.pop()
        ids = {*run.awaits, run.sweep_id or run.id} - seen
        seen |= ids
        earlier = [state.runs[id_] for id_ in ids if id_ in state.runs]
        yield from (each.name for each in earlier)
        pending += earlier
