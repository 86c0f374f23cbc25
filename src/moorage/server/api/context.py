"""What every route is given, and how it answers."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic
from typing import Annotated, Self

from fastapi import Depends, Request, Response
from pydantic import AfterValidator, ConfigDict, Field, ModelWrapValidatorHandler, model_validator
from pydantic_core import to_json

from moorage.control import access
from moorage.control.control import Control
from moorage.control.runs import Caller
from moorage.model.account import Project, User
from moorage.model.run_spec import Envelope
from moorage.spec.limits import limit_problems, screened
from moorage.spec.validation import refuse

CLOSING = "closing"
"""The bell's topic for the server's shutdown."""


@dataclass(slots=True)
class Activity:
    last_request_at: float = field(default_factory=monotonic)
    is_closing: bool = False
    """Streams and watches end now, so that their clients turn to the next server."""


class Body(Envelope):
    """A whole request, held to the same limits as a file."""

    # Built any later, it would be outside FastAPI's filter of Pydantic's warnings.
    model_config = ConfigDict(defer_build=False)

    @model_validator(mode="wrap")
    @classmethod
    def _within_limits(cls, value: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if problems := list(limit_problems(value)):
            refuse(problems)
        with screened():
            return validate(value)


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("this time is out of range") from None


Time = Annotated[datetime, AfterValidator(_in_utc)]
Names = Annotated[list[str], Field(max_length=1000)]


def reply(shape: object) -> Response:
    """Send a value of `wire` as it is: the type checker has done the validating."""
    return Response(to_json(shape), media_type="application/json")


def projects_of(
    user: User, control: Control, *, only: str | None = None, past: bool = False
) -> list[Project]:
    """Those whose contents the user may see. To anyone else, a project does not exist.

    With `past`, a global admin also has deleted ones. A name means the latest that had it.
    """
    projects = [
        project
        for project in control.state.projects.values()
        if only in (None, project.name)
        and (past or not project.deleted_at)
        and access.role_in(control.state, user, project.id)
    ]
    if only is None:
        return projects
    if not projects:
        raise access.no_project(only)
    return [max(projects, key=lambda project: (not project.deleted_at, project.created_at))]


# These are coroutines because FastAPI would send plain functions to a thread.


async def _control(request: Request) -> Control:
    control: Control = request.app.state.control
    return control


async def _activity(request: Request) -> Activity:
    activity: Activity = request.app.state.activity
    return activity


async def _user(request: Request) -> User:
    user: User = request.user
    return user


async def _caller(project: str, request: Request) -> Caller:
    return Caller(request.user, *projects_of(request.user, request.app.state.control, only=project))


async def _reader(project: str, request: Request) -> Caller:
    control: Control = request.app.state.control
    return Caller(request.user, *projects_of(request.user, control, only=project, past=True))


TheControl = Annotated[Control, Depends(_control)]
TheActivity = Annotated[Activity, Depends(_activity)]
TheUser = Annotated[User, Depends(_user)]
TheCaller = Annotated[Caller, Depends(_caller)]
TheReader = Annotated[Caller, Depends(_reader)]
"""For routes that only read history, which a deleted project still has."""
