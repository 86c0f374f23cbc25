"""`moorage webhook`."""

import sys
from typing import Any

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.wire.webhooks import EVENTS, Webhook

_LARGEST_READ = 64 * 1024


@click.group(invoke_without_command=True)
@options.as_json
@options.project
def webhook(**flags: Any) -> None:
    """Hear when runs start, finish, fail or are preempted."""
    options.default_to(get, flags)


@webhook.command()
@options.as_json
@options.project
def get(as_json: bool, project: str | None) -> None:
    """Show the webhook, and how its deliveries are going."""
    api = Api.from_settings(project)
    found = api.get_webhook()
    if as_json:
        click.echo(text.as_json({"project": api.project, "webhook": found}))
    else:
        click.echo(_describe(found) if found else _lack(api))


@webhook.command("set")
@click.argument("url", required=False)
@click.option(
    "--on",
    "events",
    multiple=True,
    type=click.Choice(EVENTS),
    help="Send only this; repeat it for more. Without it, all, or those chosen before.",
)
@click.option("--keep-url", is_flag=True, help="Change only what is sent.")
@options.project
def set_webhook(
    url: str | None, events: tuple[str, ...], keep_url: bool, project: str | None
) -> None:
    """Set or change the webhook.

    Without URL it is read from standard input, which keeps it out of your shell's history.
    """
    if keep_url and url is not None:
        raise click.UsageError("Give URL or --keep-url, not both.")
    if url is None and not keep_url:
        url = _read_url()
    saved = Api.from_settings(project).set_webhook(url, events or None)
    click.echo(f"Notices go to {saved['host']}, for: {', '.join(saved['events'])}.")
    click.echo("To send one now: moorage webhook test" + f" --project {project}" * bool(project))


@webhook.command()
@options.project
def test(project: str | None) -> None:
    """Send a test notice now. Exits with 1 if it is not accepted."""
    trial = Api.from_settings(project).test_webhook()
    if not trial["delivered"]:
        raise click.ClickException(trial["message"])
    click.echo(trial["message"])


@webhook.command()
@options.yes
@options.project
def delete(yes: bool, project: str | None) -> None:
    """Delete the webhook, and the notices that wait for it."""
    api = Api.from_settings(project)
    if (found := api.get_webhook()) is None:
        raise click.ClickException(_lack(api))
    unsent = f", and {found['waiting']:,} unsent" * bool(found["waiting"])
    if yes or options.confirm(f"Delete the webhook to {found['host']}{unsent}?"):
        api.delete_webhook()
        click.echo(f"Deleted the webhook to {found['host']}.")


def _read_url() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("URL", hide_input=True)).strip()
    if url := sys.stdin.buffer.read(_LARGEST_READ).decode(errors="replace").strip():
        return url
    raise click.UsageError("Give URL, or send it to standard input.")


def _lack(api: Api) -> str:
    return f'Project "{api.project}" has no webhook. Set one: moorage webhook set'


def _describe(found: Webhook) -> str:
    rows = [
        ("Host", found["host"]),
        ("Events", ", ".join(found["events"])),
        ("Last delivery", text.ago(found["delivered_at"]) if found["delivered_at"] else "none"),
        ("Waiting", f"{found['waiting']:,}"),
    ]
    if found["fault"]:
        rows.append(("Last try", f"It {found['fault']}"))
    if found["retry_at"]:
        rows.append(("Next try", text.within(found["retry_at"])))
    if found["given_up"]:
        rows.append(("Given up on", f"{found['given_up']:,}"))
    return text.properties(rows)
