"""What `after` means, given the runs that it names."""

from collections.abc import Iterable
from dataclasses import replace

from moorage.model.run import Run, RunStatus


def why_never_done(run: Run) -> str | None:
    """Whether waiting for it would be in vain, whatever becomes of it."""
    if run.serving:
        return "is a service"
    if not run.is_task:
        return "is a dev environment"
    return "has a schedule" if run.spec.configuration.schedule else None


def following(run: Run, earlier: Iterable[Run]) -> Run:
    """Bind it to these very runs, whoever has their names later."""
    earlier = list(earlier)
    run = replace(run, awaits={each.id: each.name for each in earlier})
    for each in earlier:
        run = past(run, each) if each.is_finished else run
    return run


def past(run: Run, earlier: Run) -> Run:
    """One that it awaits has ended. Unless that is done, it has a fault and awaits no more."""
    if earlier.status is RunStatus.DONE:
        awaits = {id_: name for id_, name in run.awaits.items() if id_ != earlier.id}
        return replace(run, awaits=awaits)
    fault, origin = fault_after(earlier), earlier.let_down_by or earlier.id
    return run if run.fault else replace(run, awaits={}, fault=fault, let_down_by=origin)


def fault_after(earlier: Run) -> str:
    ending = "failed" if earlier.status is RunStatus.FAILED else "was stopped"
    return f'it comes after "{earlier.name}", which {ending}'
