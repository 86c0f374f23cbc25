"""The unit of a commit."""

from dataclasses import dataclass

from moorage.model.account import Member, Project, User
from moorage.model.attempt import Attempt
from moorage.model.event import Event
from moorage.model.fleet import Allocation, Fleet, Instance
from moorage.model.repo import Repo
from moorage.model.run import Run
from moorage.model.secret import Secret
from moorage.model.usage import Usage
from moorage.model.volume import Volume
from moorage.model.webhook import Notice, Webhook

Row = (
    User
    | Project
    | Member
    | Repo
    | Secret
    | Webhook
    | Notice
    | Volume
    | Fleet
    | Instance
    | Run
    | Attempt
    | Allocation
    | Event
    | Usage
)
RowKey = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Change:
    """One row added (no `before`), removed (no `after`) or replaced."""

    before: Row | None
    after: Row | None

    @property
    def row(self) -> Row:
        row = self.after or self.before
        assert row is not None
        return row

    def reversed(self) -> "Change":
        return Change(self.after, self.before)


def key_of(row: Row) -> RowKey:
    match row:
        case Allocation():
            return (Allocation, row.instance_id, row.block)
        case Member():
            return (Member, row.project_id, row.user_id)
        case Repo():
            return (Repo, row.project_id, row.user_id, row.repo_id)
        case Usage():
            return (Usage, row.fleet_id, row.user_id)
        case _:
            return (type(row), row.id)
