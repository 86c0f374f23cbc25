"""What a user may change in a run that is somebody else's."""

from moorage.control.errors import Refused
from moorage.model.account import User
from moorage.model.replicas import templates_of
from moorage.model.run import Run
from moorage.model.run_spec import RunSpec


def as_changed_by_another(run: Run, owner: User, wanted: RunSpec) -> RunSpec:
    """Its jobs have their owner's rights, uploads, Git credentials and SSH key, and keep them."""
    if run.serving and templates_of(wanted) != templates_of(run.spec):
        raise Refused(
            f'Only "{owner.name}" may change what the replicas of "{run.name}" run.'
            " To make it yours, stop it and apply again."
        )
    return run.spec.model_copy(update={"configuration": wanted.configuration})
