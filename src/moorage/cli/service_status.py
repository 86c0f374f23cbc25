"""Telling how a service is doing, as that changes."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import urlsplit

from moorage.cli import text
from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.follow import changes_of, is_settled, patiently
from moorage.wire.runs import FINISHED, Run


def address_lines(run: Run, connection: Connection) -> Iterator[str]:
    service, server_url = run["service"], connection.url
    assert service is not None
    server = urlsplit(server_url)
    yield f"URL: {server_url}{service['url']}"
    if service["hostname"]:
        port = f":{server.port}" if server.port else ""
        yield f"Also at: {server.scheme}://{service['hostname']}{port}/"
    if model := service["model"]:
        yield f"OpenAI base URL: {server_url}{model['base_url']} (model {model['name']})"
    if run["run_spec"]["configuration"]["auth"]:
        file = connection.token_file
        token = f"$(cat {shlex.quote(str(file))})" if file else "YOUR_TOKEN"
        yield f'Requests need the header "Authorization: Bearer {token}".'


def report(api: Api, run: Run, say: Callable[[str], None], *, until: Callable[[Run], bool]) -> Run:
    """Details are given only once they have lasted: most are over in a blink."""
    seen_at, summary, message = None, None, None
    for run in changes_of(api, run):  # noqa: B020
        if until(run):
            break
        has_lasted, seen_at = seen_at == run["last_processed_at"], run["last_processed_at"]
        answer = patiently(partial(api.why, run_id=run["id"]))
        # These count down, and say nothing new while they do.
        is_ticking = run["status"] in ("pending", "submitted", "terminating")
        if has_lasted and not is_ticking and text.reasons(answer) != message:
            say(message := text.reasons(answer))
        elif answer["summary"] != summary and not has_lasted:
            say(message := text.reasons(answer) if is_ticking else answer["summary"])
        summary = answer["summary"]
    return run


def await_readiness(api: Api, run: Run, say: Callable[[str], None]) -> bool:
    """True if it serves, in full, what was last applied."""
    run = report(api, run, say, until=is_settled)
    answer = api.why(run_id=run["id"])
    say(text.reasons(answer, answer["last_output"]))
    service = run["service"]
    return service is not None and service["rollout"] == "done" and run["status"] not in FINISHED
