"""Staying with a run after it is applied: its status, its output, and Ctrl-C."""

import threading
from contextlib import suppress

import click

from moorage.cli import options, text
from moorage.cli.forwarded import Forwarded
from moorage.cli.logs import write_output
from moorage.cli.service_status import report
from moorage.cli.sweeps import counts
from moorage.client import run as client_run
from moorage.client.api import Api
from moorage.client.errors import ClientError
from moorage.client.follow import Follower, patiently, tirelessly
from moorage.wire.runs import FINISHED, Run


def attach(api: Api, run: Run, *, may_ask: bool, forwarded: Forwarded | None = None) -> bool:
    """Show the run until it ends, or the user leaves. True if it is done."""
    name = run["run_spec"]["run_name"]
    display = _Display(api, Follower(api, run), forwarded)
    if run["sweep"]:
        note(f"For its members' output: moorage logs -f {name}")
    if run["service"]:
        # A service's status changes while its output goes on.
        threading.Thread(target=display.report_service, daemon=True).start()
    try:
        return display.show_to_end()
    except KeyboardInterrupt:
        click.echo(err=True)
    try:
        if not may_ask or not options.confirm(f'Stop run "{name}"? Ctrl-C again kills it.'):
            note(f'Run "{name}" goes on. To follow it again: moorage logs -f {name}')
            return False
        client_run.Run(api, run).stop()
        note("Stopping.")
        return display.show_to_end()
    except KeyboardInterrupt:
        click.echo(err=True)
        client_run.Run(api, run).stop(abort=True)
        return display.show_to_end()


def note(message: str) -> None:
    """Our own words go to standard error, apart from the job's."""
    click.echo(click.style(message, dim=True), err=True)


class _Display:
    def __init__(self, api: Api, follower: Follower, forwarded: Forwarded | None) -> None:
        self._forwarded = forwarded
        self._api = api
        self._follower = follower
        self._seen: str | None = None
        self._shown: str | None = None
        self._line_is_open = False

    def show_to_end(self) -> bool:
        for news in tirelessly(lambda: self._follower) if self._forwarded else self._follower:
            if isinstance(news, bytes):
                write_output(news)
                self._line_is_open = not news.endswith(b"\n")
            elif not news["service"] or news["status"] in FINISHED:
                self._show_status(news)
            if self._forwarded and not isinstance(news, bytes):
                self._forwarded.follow(news)
        return self._follower.run["status"] == "done"

    def report_service(self) -> None:
        # The main thread meets the same trouble, and tells of it.
        with suppress(ClientError):
            report(self._api, self._follower.run, self._say, until=_is_ending)

    def _say(self, message: str) -> None:
        note("\n" * self._line_is_open + message)
        self._line_is_open = False

    def _show_status(self, run: Run) -> None:
        status, latest = run["status"], run["latest_job_submission"]
        is_new, self._seen = self._seen != run["last_processed_at"], run["last_processed_at"]
        # Most setups are over in a blink, and deserve no line.
        if status == "terminating" or (status == "provisioning" and is_new):
            return
        if status == "running" and run["sweep"]:
            gist = message = f"{counts(run['sweep'])}."
        elif status == "running":
            jobs = (job["job_submissions"][-1] for job in run["jobs"])
            gist = message = f"Running on {', '.join(job['instance_name'] or '' for job in jobs)}."
        else:
            answer = patiently(lambda: self._api.why(run_id=run["id"]))
            is_starting = run["sweep"] and status == "submitted" and run["sweep"]["running"]
            if answer["status"] != status or is_starting:
                return
            # Only the first job's output was shown.
            is_shown = bool(run["service"] or (latest and latest["error"]))
            if is_shown and (answer["next_step"] or "").startswith("To read its output"):
                answer["next_step"] = None
            message = text.reasons(answer, () if is_shown else answer["last_output"])
            # Only a countdown changes while a run is pending.
            gist = run["last_processed_at"] if status == "pending" else answer["summary"]
            if status == "provisioning":
                gist = message
        if gist != self._shown:
            self._shown = gist
            self._say(message)


def _is_ending(run: Run) -> bool:
    return run["status"] in (*FINISHED, "terminating")
