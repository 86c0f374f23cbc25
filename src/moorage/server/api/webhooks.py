"""Routes for a project's webhook."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from moorage.control import webhooks
from moorage.control.state import State
from moorage.model.webhook import Occasion, Webhook
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.server.webhooks.posting import post
from moorage.wire import webhooks as wire

router = APIRouter(prefix="/api/project/{project}/webhook")


class SetWebhook(Body):
    url: str | None = None
    events: Annotated[list[Occasion], Field(min_length=1)] | None = None


@router.post("/get", response_model=wire.Webhook | None)
async def get_webhook(control: TheControl, caller: TheCaller) -> Response:
    webhook = control.state.webhooks.get(caller.project.id)
    return reply(webhook and _view(webhook, control.state))


@router.post("/set", response_model=wire.Webhook)
async def set_webhook(body: SetWebhook, control: TheControl, caller: TheCaller) -> Response:
    vault = control.store.vault
    webhook = await control.writer.write(webhooks.save, caller, body.url, body.events, vault)
    return reply(_view(webhook, control.state))


@router.post("/test", response_model=wire.Trial)
async def test_webhook(control: TheControl, caller: TheCaller) -> Response:
    host, failure = await webhooks.try_out(control, caller, post)
    words = failure.fault if failure else "accepted a test notice"
    return reply(wire.Trial(delivered=failure is None, message=f"{host} {words}."))


@router.post("/delete")
async def delete_webhook(control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(webhooks.delete, caller)


def _view(webhook: Webhook, state: State) -> wire.Webhook:
    waiting = len(state.outboxes[webhook.project_id])
    return {
        "host": webhook.host,
        "events": list(webhook.occasions),
        "delivered_at": webhook.delivered_at.isoformat() if webhook.delivered_at else None,
        "waiting": waiting,
        "fault": webhook.fault,
        "retry_at": webhook.retry_at.isoformat() if webhook.retry_at and waiting else None,
        "given_up": webhook.given_up,
    }
