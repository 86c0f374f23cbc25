"""Sending each project's notices, one at a time and apart from every other project's."""

import asyncio
from collections.abc import Awaitable, Callable

from moorage.control import outbox
from moorage.control.control import Control
from moorage.control.outbox import Failure
from moorage.control.tasks import despite_outages, tend_each
from moorage.control.writer import NEW_WEBHOOK
from moorage.model.webhook import Notice, Webhook
from moorage.store.errors import StoreError
from moorage.store.vault import Vault

Post = Callable[[str, str], Awaitable[Failure | None]]
"""Is given a URL and JSON. None means a 2xx."""

_ANSWER_SECONDS = 10


async def keep_webhooks(control: Control, post: Post) -> None:
    webhooks = control.state.webhooks

    async def keep(webhook_id: str) -> None:
        if found := next((each for each in webhooks.values() if each.id == webhook_id), None):
            await _deliver_all(found.project_id, webhook_id, control, post)

    with control.writer.bell.listen(NEW_WEBHOOK) as arrivals:
        await tend_each(arrivals, lambda: [each.id for each in webhooks.values()], keep)


async def send(webhook: Webhook, body: str, vault: Vault, post: Post) -> Failure | None:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await post(vault.open(webhook.sealed_url), body)
    except TimeoutError:
        return Failure(f"did not answer in {_ANSWER_SECONDS}s")
    except StoreError:
        return Failure("has a URL that was encrypted with another key")


async def _deliver_all(project_id: str, webhook_id: str, control: Control, post: Post) -> None:
    state, clock = control.state, control.writer.clock
    with control.writer.bell.listen(project_id) as changes:
        while (webhook := state.webhooks.get(project_id)) and webhook.id == webhook_id:
            if not state.outboxes[project_id]:
                await changes.wait()
            elif webhook.retry_at and (left := webhook.retry_at - clock.now()).total_seconds() > 0:
                await changes.wait(left.total_seconds())
            else:
                await _deliver(webhook, state.outboxes[project_id][0], control, post)


async def _deliver(webhook: Webhook, notice: Notice, control: Control, post: Post) -> None:
    failure = await send(webhook, notice.body, control.store.vault, post)
    # While the database is away, the receiver is spared the same notice over and over.
    await despite_outages(lambda: control.writer.write(outbox.note_try, webhook, notice, failure))
