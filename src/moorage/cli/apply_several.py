"""Applying several files: check them all, then apply each after what it needs."""

import sys
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import click

from moorage.cli import overrides, text
from moorage.cli.apply_file import File
from moorage.cli.apply_fleet import apply_fleet, plan_fleet, refuse_run_flags
from moorage.cli.apply_run import check_start, plan_run, prepare, submit, with_run_flags
from moorage.cli.attached import attach, note
from moorage.cli.overrides import Flags
from moorage.cli.volume import apply_volume
from moorage.client.api import Api
from moorage.spec.base import repeats
from moorage.spec.configuration import parse_configuration
from moorage.spec.errors import Problem
from moorage.spec.fleet import Fleet
from moorage.spec.runs import BaseRun
from moorage.spec.submission import submission_problems
from moorage.spec.volume import Volume
from moorage.wire.runs import FINISHED, Run, RunSpec

_FOR_ONE_FILE = {"name": "--name", "ports": "--port", "arguments": "ARGS"}


def apply_several(files: Sequence[File], project: str | None, flags: Flags) -> None:
    for key, flag in _FOR_ONE_FILE.items():
        if flags[key]:
            raise click.UsageError(f"{flag} cannot be used with several files.")
    fleets, volumes, runs = (_of_kind(files, kind) for kind in (Fleet, Volume, BaseRun))
    if not runs:
        refuse_run_flags(besides=())
    runs = in_order(runs)
    api = Api.from_settings(project)
    specs = _check(api, fleets, volumes, runs, flags)

    for file in (*fleets, *volumes):
        _announce(file)
        if not _apply_resource(api, file, flags):
            sys.exit(f"{file.document.source} was not applied in full, so the rest is left out.")
    submitted = []
    for file, (final, spec) in zip(runs, specs, strict=True):
        _announce(file)
        with file.blaming(final):
            plan = plan_run(api, spec, flags)
            run = submit(api, plan, flags, ports={}) or plan["current_resource"]
        if run is None or (run == plan["current_resource"] and not _is_kept(run, plan["changes"])):
            sys.exit(f"{file.document.source} was not applied, so the rest is left out.")
        submitted.append(run)
    _stay_with(api, submitted, flags)


def in_order(files: Sequence[File]) -> list[File]:
    """Each run after those that it names, and otherwise as given."""
    by_name = {file.configuration.name: index for index, file in enumerate(files)}
    after = [getattr(file.configuration, "after", None) or () for file in files]
    graph = {i: [by_name[n] for n in names if n in by_name] for i, names in enumerate(after)}
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        circle = [files[index] for index in reversed(error.args[1])]
        names = " after ".join(f'"{file.configuration.name}"' for file in circle)
        raise circle[0].document.error(
            [Problem(("after",), f"this is circular: {names}")]
        ) from None
    order: list[int] = []
    ready: list[int] = []
    while ready := sorted([*ready[1:], *sorter.get_ready()]):
        order.append(ready[0])
        sorter.done(ready[0])
    return [files[index] for index in order]


def _of_kind(files: Sequence[File], kind: type) -> list[File]:
    found = [file for file in files if isinstance(file.configuration, kind)]
    named = [file for file in found if file.configuration.name]
    for index in repeats(_names(named)):
        first = named[_names(named).index(named[index].configuration.name or "")]
        problem = Problem(("name",), f"{first.document.source} has the same name")
        raise named[index].document.error([problem])
    return found


def _names(files: Sequence[File]) -> list[str]:
    return [file.configuration.name for file in files if file.configuration.name]


def _check(
    api: Api, fleets: Sequence[File], volumes: Sequence[File], runs: Sequence[File], flags: Flags
) -> list[tuple[BaseRun, RunSpec]]:
    """Returns each run with the flags, and as it is sent."""
    for file in fleets:
        assert isinstance(file.configuration, Fleet)
        with file.blaming(file.configuration):
            plan_fleet(api, file.configuration, file.folder)
    for file in volumes:
        if problems := submission_problems(parse_configuration(file.document)):
            raise file.document.error(problems)
    upcoming = {
        "runs": _names(runs),
        "fleets": [file.configuration.name or "" for file in fleets],
        "volumes": _names(volumes),
    }
    profile, prepared = overrides.profile_of(flags), []
    for file in runs:
        assert isinstance(file.configuration, BaseRun)
        final = with_run_flags(file.configuration, flags)
        with file.blaming(final):
            spec = prepare(api, final, profile, file.path, flags, upcoming)
            api.check_run(spec, **upcoming)
        prepared.append((final, spec))
    return prepared


def _announce(file: File) -> None:
    click.echo("\n" + click.style(text.printable(f"==> {file.document.source}"), bold=True))


def _apply_resource(api: Api, file: File, flags: Flags) -> bool:
    """Even under `--detach` it waits, since the runs that follow may need it."""
    configuration = file.configuration
    with file.blaming(configuration):
        if isinstance(configuration, Fleet):
            return bool(apply_fleet(api, configuration, file.folder, flags | {"detach": False}))
        volume = configuration.model_dump(mode="json")
        return apply_volume(api, volume, yes=flags["yes"], detach=False)


def _is_kept(run: Run, changes: Sequence[str]) -> bool:
    """It was not submitted because it is active already, just as its file has it."""
    return run["status"] not in (*FINISHED, "terminating") and not changes


def _stay_with(api: Api, runs: Sequence[Run], flags: Flags) -> None:
    """With each task in turn. Nothing else ends by itself."""
    if flags["detach"]:
        for run in runs:
            check_start(api, run)
        note("To follow them: moorage ps")
        return
    are_done = True
    for run in runs:
        name, configuration = run["run_spec"]["run_name"], run["run_spec"]["configuration"]
        if configuration["type"] != "task" or configuration["schedule"]:
            continue
        note(f"\n==> {name}")
        are_done &= attach(api, api.get_run(run_id=run["id"]), may_ask=not flags["yes"])
        if api.get_run(run_id=run["id"])["status"] not in FINISHED:
            # The user has left.
            sys.exit(1)
    sys.exit(not are_done)
