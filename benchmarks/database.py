"""Submissions on SQLite and on PostgreSQL, and listings with a long history."""

import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, medians, ms, seconds
from moorage.client.connection import Connection
from moorage.store.backups import undecoded
from moorage.store.engines import transaction_at
from moorage.store.store import database_at
from moorage.store.tables import attempts, events, runs
from tests.lab.postgres import open_postgres
from tests.support.shell import Shell, read_until

CLIENTS = 8
SUBMISSIONS = 400
FINISHED_RUNS = 100_000
LISTINGS = {
    "the latest 100 runs": ("/api/runs/list", {}),
    "unfinished runs": ("/api/runs/list", {"only_active": True}),
    "a user with no runs": ("/api/runs/list", {"username": "newcomer"}),
    "an unknown user's runs": ("/api/runs/list", {"username": "nobody"}),
    "one run by name": ("/api/project/main/runs/get", {"run_name": "old-7"}),
    "the latest 100 events": ("/api/events/list", {}),
    "a fleet's events": ("/api/events/list", {"within_fleets": [str(uuid.uuid4())]}),
    "a run's events": ("/api/events/list", {"target_runs": [str(uuid.uuid4())]}),
}


@contextmanager
def server_on(database_url):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Shell(Path(folder), MOORAGE_DATABASE_URL=database_url)) as shell,
    ):
        read_until(shell.spawn("server", "--port", "0", "--local").stdout, b"token is in")
        yield shell


def submission_rate(shell):
    """Of runs that then wait, so that no job takes the processor."""
    task = {"type": "task", "commands": ["true"], "resources": {"gpu": 8}, "retry": True}
    plans = [{"run_spec": {"configuration": task}, "current_resource": None}] * SUBMISSIONS
    submitted = []
    with ThreadPoolExecutor(CLIENTS) as clients:
        took = seconds(lambda: submitted.extend(clients.map(shell.api.apply_plan, plans)))
    names = [run["run_spec"]["run_name"] for run in submitted]
    shell.post("runs/stop", runs_names=names, abort=True)
    return SUBMISSIONS / took


def add_history(shell):
    """Copies of the rows of one run that really ran."""
    run_id = shell.submit("old", "true")["id"]
    shell.finished("old")
    with transaction_at(database_at(shell.home.data, shell.env["MOORAGE_DATABASE_URL"])) as rows:
        ids = [str(uuid.uuid4()) for _ in range(FINISHED_RUNS)]
        for table, key, time in (
            (undecoded(runs), "id", "submitted_at"),
            (undecoded(attempts), "run_id", "submitted_at"),
            (undecoded(events), "run_id", "recorded_at"),
        ):
            for row in rows.execute(table.select().where(table.c[key] == run_id)).mappings().all():
                copies = [
                    {**row, "id": str(uuid.uuid4()), key: each, time: row[time] - timedelta(0, n)}
                    | ({"name": f"old-{n}"} if key == "id" else {})
                    for n, each in enumerate(ids)
                ]
                rows.execute(table.insert(), copies)
    shell.ok("user", "create", "newcomer")
    shell.submit("newest", "true")
    shell.finished("newest")


def measure():
    with (
        open_postgres(is_durable=True) as postgres,
        postgres.database() as url,
        server_on("") as on_sqlite,
        server_on(url) as on_postgres,
    ):
        shells = {"SQLite": on_sqlite, "PostgreSQL": on_postgres}
        theirs, ours = medians(3, *(partial(submission_rate, each) for each in shells.values()))
        beside = f"SQLite {theirs:.0f}: {ours / theirs:.2f}x"
        what = "Submissions a second on PostgreSQL"
        yield Figure(what, f"{ours:.0f}", beside, ">= 0.5x", ours >= theirs / 2)

        for shell in shells.values():
            add_history(shell)
        postgres.ask("ANALYZE", url=url)  # As it would have by itself, while the history grew.
        for what, request in LISTINGS.items():
            for name, shell in shells.items():
                ask = partial(Connection(shell.home, None).post, *request)
                (took,) = medians(9, partial(seconds, ask))
                yield Figure(f"{name}: {what}", ms(took), "", "< 50 ms", took < 0.05)
