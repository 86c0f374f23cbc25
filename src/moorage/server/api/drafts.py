"""The route that reads a run's YAML, for a client that has no files and no shell."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from fastapi import APIRouter, Response

from moorage.control.admission import Runnable, admit, effective
from moorage.control.control import Control
from moorage.control.predecessors import History, predecessors
from moorage.control.runs import Caller
from moorage.model.run_spec import RunSpec
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import Problem, SpecError
from moorage.spec.filling import fill_in
from moorage.spec.limits import MAX_PROBLEMS
from moorage.spec.runs import BaseRun
from moorage.spec.submission import warnings
from moorage.spec.validation import validate
from moorage.wire import runs as wire
from moorage.wire.drafts import Draft, LineProblem
from moorage.wire.repos import repo_id_of, repo_name_of

router = APIRouter()

# Far below a file's limit: the loader is slow, and an editor asks at each pause in typing.
_MOST_CHARACTERS = 65_536
_USE_THE_COMMAND = "use `moorage apply -f FILE`"


class ParseRun(Body):
    text: str


@router.post("/api/project/{project}/runs/parse", response_model=Draft)
async def parse_run(body: ParseRun, control: TheControl, caller: TheCaller) -> Response:
    """What is wrong with the text is an answer, not a refusal."""
    doubts: list[Problem] = []
    try:
        document = await asyncio.to_thread(_load, body.text)
        run = _run_in(document)
        doubts = document.locate([*document.warnings, *warnings(run)])
        spec, problems = _spec_of(run)
        if problems := [*problems, *await _objections(control, caller, spec)]:
            raise SpecError(document.locate(_at_its_entry(p, run, document) for p in problems))
    except SpecError as error:
        return reply(Draft(run_spec=None, errors=_view(error.problems), warnings=_view(doubts)))
    return reply(Draft(run_spec=spec, errors=[], warnings=_view(doubts)))


def _load(text: str) -> Document:
    if len(text) > _MOST_CHARACTERS:
        message = f"it has more than {_MOST_CHARACTERS:,} characters; {_USE_THE_COMMAND}"
        raise SpecError([Problem((), message)])
    return Document(text)


def _run_in(document: Document) -> Runnable:
    configuration = parse_configuration(document)
    if not isinstance(configuration, BaseRun):
        message = f"a {configuration.type} is not a run; {_USE_THE_COMMAND}"
        raise document.error([Problem(("type",), message)])
    return configuration


def _spec_of(run: BaseRun) -> tuple[wire.RunSpec, list[Problem]]:
    """Less what only the user's machine has, so that the rest can be checked in the same round."""
    data = run.model_dump(mode="json", exclude={"files"})
    data["env"] = {name: value for name, value in run.env.items() if isinstance(value, str)}
    data["repos"] = [repo for repo in data["repos"] if repo["url"]]
    problems = list(_local_problems(run))
    for problem in fill_in(data, arguments=(), environ={}):
        advice = f" To read your shell, {_USE_THE_COMMAND}" * ("commands" not in problem.path)
        problems.append(Problem(problem.path, problem.message + advice))

    spec: wire.RunSpec = {"run_name": run.name, "configuration": data}
    for repo in data["repos"]:
        spec["repo_id"], spec["repo_dir"] = repo_id_of(repo["url"]), repo["path"]
        spec["repo_data"] = {
            "repo_type": "remote",
            "repo_name": repo_name_of(repo["url"]),
            "repo_branch": repo["branch"],
            "repo_hash": repo["hash"],
        }
    return spec, problems


def _local_problems(run: BaseRun) -> Iterator[Problem]:
    if run.files:
        yield Problem(("files",), f"they are on your machine; {_USE_THE_COMMAND}")
    for index, repo in enumerate(run.repos):
        if not repo.url:
            message = f"the checkout is on your machine; give a URL, or {_USE_THE_COMMAND}"
            yield Problem(("repos", index), message)
    for name, value in run.env.items():
        if isinstance(value, FromEnvironment):
            message = f"its value is in your shell; give one or a secret, or {_USE_THE_COMMAND}"
            yield Problem(("env", name), message)


async def _objections(control: Control, caller: Caller, sent: wire.RunSpec) -> Iterable[Problem]:
    async def check(history: History) -> None:
        admit(control.state, control.store.uploads, caller, spec, planning=True)
        predecessors(control.state, caller.project.id, spec, history)

    try:
        spec = effective(validate(RunSpec, sent))
        await control.with_history(caller, spec, check)
    except SpecError as error:
        return error.problems
    return ()


def _at_its_entry(problem: Problem, run: BaseRun, document: Document) -> Problem:
    """A variable is blamed by its name, which is not a key where `env` is a list."""
    match problem.path:
        case ("env", str(name)) if isinstance(document.data["env"], list):
            return replace(problem, line=document.line_of(("env", list(run.env).index(name))))
        case _:
            return problem


def _view(problems: Iterable[Problem]) -> list[LineProblem]:
    return [
        {"line": each.line, "field": each.field, "message": each.message}
        for each in islice(problems, MAX_PROBLEMS)
    ]
