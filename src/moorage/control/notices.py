"""What a transaction did to runs, as notices for their projects' webhooks."""

import html
import json
from datetime import datetime

from moorage.control import outbox
from moorage.control.causes import cause_of
from moorage.control.transaction import Transaction
from moorage.model.attempt import Attempt, AttemptReason, first_failure, last_failure
from moorage.model.change import Change
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.webhook import Notice, Occasion

_LONGEST_CAUSE = 500
_ZERO_WIDTH_SPACE = "\u200b"


def give_notice(tx: Transaction) -> None:
    """It reads every step, since a run may start and end within one transaction."""
    webhooks = tx.state.webhooks
    if not webhooks:
        return
    preempted: dict[str, Attempt] = {}
    projects: dict[str, None] = {}
    for step in tx.journal:
        match step:
            case Change(after=Attempt(reason=AttemptReason.PREEMPTED) as attempt):
                preempted[attempt.run_id] = attempt
            case Change(Run() as before, Run() as run) if run.project_id in webhooks:
                occasion = _occasion(tx, before, run)
                if occasion in webhooks[run.project_id].occasions and _is_news(run, occasion):
                    is_victim = occasion is Occasion.PREEMPTED
                    culprit = preempted.get(run.id) if is_victim else _culprit(tx, run)
                    _put_in_outbox(tx, run, occasion, culprit)
                    projects[run.project_id] = None
    for project_id in projects:
        outbox.trim(tx, project_id)


def trial_body(notice_id: str, at: datetime, project: str, user: str) -> str:
    words = f'{user} is testing the webhook of project "{project}".'
    return _body(notice_id, "test", at, project, words, None)


def _is_news(run: Run, occasion: Occasion) -> bool:
    """A sweep starts and finishes as a whole, so its members tell only of trouble."""
    is_trouble = occasion in (Occasion.FAILED, Occasion.PREEMPTED)
    # One whose turn never came has no trouble of its own.
    return run.sweep_id is None or (is_trouble and run.tries > 0)


def _occasion(tx: Transaction, before: Run, after: Run) -> Occasion | None:
    if after.is_finished:
        ending = Occasion.FAILED if after.status is RunStatus.FAILED else Occasion.FINISHED
        return None if before.is_finished else ending
    if before.reason is RunReason.PREEMPTED:
        return None
    if after.reason is RunReason.PREEMPTED:
        return Occasion.PREEMPTED
    if _has_begun(after) and not _has_begun(before):
        return Occasion.STARTED
    goes_again = after.status is RunStatus.PENDING and before.status is not RunStatus.PENDING
    if not goes_again or after.refusals:
        return None
    if after.was_preempted:
        # None of its jobs had to be waited for, so no row ever had the reason.
        return Occasion.PREEMPTED
    if after.spec.configuration.schedule and after.due_at and not after.failures:
        return Occasion.FAILED if _culprit(tx, after) else Occasion.FINISHED
    return None


def _has_begun(run: Run) -> bool:
    """A service that sleeps, or replaces its only replica, does not start anew."""
    return run.serving.has_begun if run.serving else run.status is RunStatus.RUNNING


def _culprit(tx: Transaction, run: Run) -> Attempt | None:
    return (last_failure if run.serving else first_failure)(tx.state.attempts_of(run))


def _put_in_outbox(tx: Transaction, run: Run, occasion: Occasion, culprit: Attempt | None) -> None:
    project, user = tx.state.projects[run.project_id].name, tx.state.users[run.user_id].name
    cause, exit_status, verb = None, None, str(occasion)
    if culprit and occasion is Occasion.FAILED:
        explanation, exit_status = cause_of(culprit, run), culprit.exit_status
        cause = _one_line(": ".join((explanation.cause, *explanation.details[:1])))
    elif run.fault and occasion is Occasion.FAILED:
        cause = _one_line(run.fault)
    elif occasion is Occasion.PREEMPTED:
        cause, verb = _one_line(culprit.message or "") if culprit else None, "was preempted"
    elif run.status is RunStatus.TERMINATED:
        verb = "was stopped"
    words = f'{"Sweep" if run.is_sweep else "Run"} "{run.name}" ({user}, project {project}) {verb}'
    about = {
        "id": run.id,
        "name": run.name,
        "type": run.spec.configuration.type,
        "sweep": run.sweep_name if run.sweep_id else None,
        "user": user,
        "status": run.status,
        "cause": cause,
        "exit_status": exit_status,
    }
    notice_id, now = tx.clock.new_id(), tx.clock.now()
    sentence = f"{words}: {cause}." if cause else f"{words}."
    body = _body(notice_id, occasion, now, project, sentence, about)
    waiting = tx.state.outboxes[run.project_id]
    tx.add(Notice(notice_id, run.project_id, waiting[-1].num + 1 if waiting else 0, now, body))


def _body(notice_id: str, event: str, at: datetime, project: str, words: str, run: object) -> str:
    # Slack's links and mentions are in angle brackets. Its imitators also heed a bare @channel.
    text = html.escape(words, quote=False).replace("@", f"@{_ZERO_WIDTH_SPACE}")
    ours = {"id": notice_id, "event": event, "time": at.isoformat(), "project": project, "run": run}
    slacks = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return json.dumps(ours | slacks)


def _one_line(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_CAUSE])
    return printable.rstrip(". ")
