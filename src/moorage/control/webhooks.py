"""What an admin does to a project's webhook. No message here may quote the URL."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from moorage.control import access, outbox
from moorage.control.control import Control
from moorage.control.deliveries import Post, send
from moorage.control.errors import NotFound, Refused
from moorage.control.events import record
from moorage.control.notices import trial_body
from moorage.control.outbox import Failure
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Role
from moorage.model.units import counted
from moorage.model.webhook import Occasion, Webhook
from moorage.store.vault import Vault

_LONGEST_URL = 2000
_URL_CHARACTERS = re.compile(r"[!-\[\]-~]*")
_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?|[0-9a-f:.]*:[0-9a-f:.]*")


def save(
    tx: Transaction,
    caller: Caller,
    url: str | None,
    occasions: Collection[Occasion] | None,
    vault: Vault,
) -> Webhook:
    """What is not given stays as it is. Notices that wait are tried at once, at the new URL."""
    _require_admin(tx.state, caller, "set its webhook")
    known = find(tx.state, caller) if url is None else tx.state.webhooks.get(caller.project.id)
    new = Webhook(tx.clock.new_id(), caller.project.id, "", "", tuple(Occasion))
    webhook = replace(outbox.mended(known), given_up=0) if known else new
    if url is not None:
        webhook = replace(webhook, host=_host_of(url), sealed_url=vault.seal(url))
        webhook = replace(webhook, delivered_at=None)
    if occasions is not None:
        webhook = replace(webhook, occasions=tuple(each for each in Occasion if each in occasions))
    words = f"Webhook set to {webhook.host}, for: {', '.join(webhook.occasions)}"
    record(tx, caller.project, words, caller.user.id)
    return tx.replace(known, webhook) if known else tx.add(webhook)


def delete(tx: Transaction, caller: Caller) -> None:
    _require_admin(tx.state, caller, "delete its webhook")
    words = f"Webhook to {find(tx.state, caller).host} deleted"
    if unsent := outbox.discard(tx, caller.project.id):
        words += f", with {counted(unsent, 'notice')} unsent"
    record(tx, caller.project, words, caller.user.id)


async def try_out(control: Control, caller: Caller, post: Post) -> tuple[str, Failure | None]:
    """Send one notice past the outbox, and say to which host. If it arrives, the rest go now."""
    webhook, clock = await control.writer.write(_begin_trial, caller), control.writer.clock
    body = trial_body(clock.new_id(), clock.now(), caller.project.name, caller.user.name)
    failure = await send(webhook, body, control.store.vault, post)
    if failure is None:
        await control.writer.write(_pass_trial, webhook)
    return webhook.host, failure


def find(state: State, caller: Caller) -> Webhook:
    if webhook := state.webhooks.get(caller.project.id):
        return webhook
    raise NotFound(f'Project "{caller.project.name}" has no webhook. Set one: moorage webhook set')


def _begin_trial(tx: Transaction, caller: Caller) -> Webhook:
    _require_admin(tx.state, caller, "test its webhook")
    webhook = find(tx.state, caller)
    record(tx, caller.project, f"Webhook to {webhook.host} tested", caller.user.id)
    return webhook


def _pass_trial(tx: Transaction, used: Webhook) -> None:
    webhook = tx.state.webhooks.get(used.project_id)
    if webhook and webhook.sealed_url == used.sealed_url:
        tx.replace(webhook, replace(outbox.mended(webhook), delivered_at=tx.clock.now()))


def _require_admin(state: State, caller: Caller, deed: str) -> None:
    access.require_role(state, caller.user, caller.project, Role.ADMIN, deed)


def _host_of(url: str) -> str:
    if len(url) > _LONGEST_URL:
        raise Refused(f"A webhook's URL may have at most {_LONGEST_URL:,} characters.")
    if not _URL_CHARACTERS.fullmatch(url):
        raise Refused(
            "A webhook's URL can't have spaces, backslashes or characters outside ASCII."
            " Percent-encode them."
        )
    if not url.lower().startswith(("http://", "https://")):
        raise Refused("A webhook's URL must begin with https:// or http://.")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and _HOST.fullmatch(parts.hostname) and parts.port != 0:
            return parts.hostname
    raise Refused("A webhook's URL needs a valid host, and a port from 1 to 65535 if it has one.")
