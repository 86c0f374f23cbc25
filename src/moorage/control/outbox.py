"""What becomes of a waiting notice: it is delivered, tried again, or given up on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import takewhile

from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.units import counted, moment, span
from moorage.model.webhook import Notice, Webhook

MOST_NOTICES = 10_000
PATIENCE = timedelta(days=1)

_LONGEST_BACK_OFF_SECONDS = 300
_LONGEST_RETRY_AFTER_SECONDS = 3600
# These find fault with one notice, which must not hold up the rest for a day.
_REJECTIONS = (400, 413, 422)
_TRIES_WHEN_REJECTED = 5


@dataclass(frozen=True, slots=True)
class Failure:
    fault: str
    """It follows the host's name in a sentence, and has nothing of the URL or the reply's text."""
    status: int | None = None
    retry_after_seconds: float = 0


def note_try(tx: Transaction, used: Webhook, notice: Notice, failure: Failure | None) -> None:
    """The webhook may have been changed or removed meanwhile, and the notice pushed out."""
    webhook = tx.state.webhooks.get(used.project_id)
    is_waiting = tx.state.outboxes[used.project_id][:1] == [notice]
    if is_waiting and not failure:
        tx.remove(notice)
    if webhook is None or webhook.sealed_url != used.sealed_url:
        return
    now = tx.clock.now()
    if not failure:
        tx.replace(webhook, replace(mended(webhook), delivered_at=now))
        return

    failures = webhook.failures + 1
    back_off = min(2 ** (failures - 1), _LONGEST_BACK_OFF_SECONDS)
    wait = max(back_off, min(failure.retry_after_seconds, _LONGEST_RETRY_AFTER_SECONDS))
    retry_at = now + timedelta(seconds=wait)
    tx.replace(webhook, replace(webhook, fault=failure.fault, failures=failures, retry_at=retry_at))

    cause, waiting = f"{webhook.host} {failure.fault}", tx.state.outboxes[used.project_id]
    if old := list(takewhile(lambda each: now - each.created_at >= PATIENCE, waiting)):
        _give_up(tx, old, f"{cause}, after {span(PATIENCE)} of trying")
    elif is_waiting and failure.status in _REJECTIONS and failures >= _TRIES_WHEN_REJECTED:
        _give_up(tx, [notice], f"{cause}, after {counted(failures, 'try')}")
    else:
        return
    webhook = tx.state.webhooks[used.project_id]
    tx.replace(webhook, replace(webhook, failures=0))


def mended(webhook: Webhook) -> Webhook:
    return replace(webhook, fault=None, failures=0, retry_at=None)


def trim(tx: Transaction, project_id: str) -> None:
    if oldest := tx.state.outboxes[project_id][:-MOST_NOTICES]:
        _give_up(tx, oldest, f"at most {MOST_NOTICES:,} may wait")


def discard(tx: Transaction, project_id: str) -> int:
    """Remove the webhook, if there is one, and say how many notices went with it."""
    waiting = list(tx.state.outboxes[project_id])
    for notice in reversed(waiting):
        tx.remove(notice)
    if webhook := tx.state.webhooks.get(project_id):
        tx.remove(webhook)
    return len(waiting)


def _give_up(tx: Transaction, notices: Sequence[Notice], why: str) -> None:
    webhook = tx.state.webhooks[notices[0].project_id]
    for notice in notices:
        tx.remove(notice)
    tx.replace(webhook, replace(webhook, given_up=webhook.given_up + len(notices)))
    first, last = moment(notices[0].created_at), moment(notices[-1].created_at)
    which = f"{counted(len(notices), 'notice')} from {first}" + f" to {last}" * (last != first)
    record(tx, tx.state.projects[webhook.project_id], f"Webhook gave up on {which}: {why}")
