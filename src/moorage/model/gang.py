"""How the jobs of one try wait for each other."""

from collections.abc import Sequence

from moorage.model.attempt import Attempt, AttemptReason
from moorage.model.run import Run


def may_start(attempt: Attempt, gang: Sequence[Attempt], run: Run) -> bool:
    """No command starts until every job is prepared, and then only in `startup_order`."""
    if not all(each.is_ready for each in gang):
        return False
    master, *workers = gang
    match run.spec.configuration.startup_order:
        case "master-first" if attempt.job_num > 0:
            return master.started_at is not None
        case "workers-first" if attempt.job_num == 0:
            return all(worker.started_at for worker in workers)
        case _:
            return True


def is_behind_gate(gang: Sequence[Attempt]) -> bool:
    """Whether it is certain that none of their commands has run, whatever their hosts say."""
    return len(gang) > 1 and not all(each.is_ready for each in gang)


def has_finished_its_work(gang: Sequence[Attempt], run: Run) -> bool:
    """Whether the jobs that still run are no longer needed."""
    needs_only_master = run.spec.configuration.stop_criteria == "master-done"
    return needs_only_master and gang[0].reason is AttemptReason.DONE
