"""Recording what happens, in the transaction that makes it happen."""

from moorage.control.transaction import Transaction
from moorage.model.account import Project, User
from moorage.model.attempt import Attempt
from moorage.model.event import Event
from moorage.model.fleet import Fleet, Instance
from moorage.model.job import job_name
from moorage.model.run import Run
from moorage.model.secret import Secret
from moorage.model.volume import Volume


def record(
    tx: Transaction,
    subject: Run | Attempt | Fleet | Instance | Secret | Volume | User | Project,
    message: str,
    actor_id: str | None = None,
) -> None:
    owner: Run | Fleet | Secret | Volume | User | Project
    match subject:
        case Run():
            owner, kind, name = subject, "run", subject.name
        case Attempt():
            owner, kind = tx.state.runs[subject.run_id], "job"
            name = job_name(owner.name, subject.job_num, subject.replica_num)
        case Fleet():
            owner, kind, name = subject, "fleet", subject.name
        case Instance():
            owner, kind, name = tx.state.fleets[subject.fleet_id], "instance", subject.name
        case Secret():
            owner, kind, name = subject, "secret", subject.name
        case Volume():
            owner, kind, name = subject, "volume", subject.name
        case User():
            owner, kind, name = subject, "user", subject.name
        case Project():
            owner, kind, name = subject, "project", subject.name
    tx.add(
        Event(
            id=tx.clock.new_id(),
            project_id=_project_of(owner),
            recorded_at=tx.clock.now(),
            message=message,
            target_type=kind,
            target_id=subject.id,
            target_name=name,
            run_id=owner.id if isinstance(owner, Run) else None,
            fleet_id=owner.id if isinstance(owner, Fleet) else None,
            actor_id=actor_id,
        )
    )


def record_membership(
    tx: Transaction, project: Project, user: User, message: str, actor_id: str
) -> None:
    """It is about the user, and the project's members see it."""
    heading = (tx.clock.new_id(), project.id, tx.clock.now(), message)
    tx.add(Event(*heading, "user", user.id, user.name, actor_id=actor_id))


def _project_of(owner: Run | Fleet | Secret | Volume | User | Project) -> str | None:
    if isinstance(owner, User):
        return None
    return owner.id if isinstance(owner, Project) else owner.project_id
