"""What every route is given, and how it answers."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic
from typing import Annotated

from fastapi import Depends, Request, Response
from pydantic import AfterValidator, ConfigDict, Field, model_validator
from pydantic_core import to_json

from moorage.control.control import Control
from moorage.control.errors import NotFound
from moorage.control.runs import Caller
from moorage.model.account import Project, User
from moorage.model.run_spec import Envelope
from moorage.spec.errors import show
from moorage.spec.limits import limit_problems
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

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, value: object) -> object:
        if problems := list(limit_problems(value)):
            refuse(problems)
        return value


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


def is_member(user: User, project: Project) -> bool:
    return user.is_admin or project.owner_id == user.id


def projects_of(user: User, control: Control, *, only: str | None = None) -> list[Project]:
    """Those that the user may see. To anyone else, a project does not exist."""
    projects = [
        project
        for project in control.state.projects.values()
        if is_member(user, project) and only in (None, project.name)
    ]
    if only is not None and not projects:
        raise NotFound(f"There is no project {show(only)}.")
    return projects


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


TheControl = Annotated[Control, Depends(_control)]
TheActivity = Annotated[Activity, Depends(_activity)]
TheUser = Annotated[User, Depends(_user)]
TheCaller = Annotated[Caller, Depends(_caller)]
