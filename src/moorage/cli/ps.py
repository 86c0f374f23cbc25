"""`moorage ps`."""

from collections.abc import Iterator, Sequence

import click

from moorage.cli import options, text
from moorage.cli.sweeps import assignments, counts
from moorage.client.sdk import Client
from moorage.wire.runs import FINISHED, JobSubmission, Run


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("-a", "--all", "show_all", is_flag=True, help="Show finished runs too.")
@click.option(
    "-n", "--last", type=click.IntRange(min=1), help="Show the latest N runs.", metavar="N"
)
@options.verbose
@options.watch
@options.output_format("table")
@options.project
def ps(
    name: str | None,
    show_all: bool,
    last: int | None,
    verbose: bool,
    watch: bool,
    as_json: bool,
    project: str | None,
) -> None:
    """List the unfinished runs, or else the latest one. With RUN, it and its members."""
    client = Client.from_config(project)

    def render() -> str:
        if name:
            named = client.runs[name]
            found = [named, *(named.members() if named.data["sweep"] else ())]
        else:
            found = client.runs.list(bool(show_all or last), last)
        runs = [run.data for run in found or client.runs.list(all=True, limit=1)]
        if as_json:
            return text.as_json({"project": client.project, "runs": runs})
        return "\n".join([runs_table(runs, verbose=verbose), *_footnote(runs)])

    options.show(render, keep_watching=watch)


def runs_table(runs: Sequence[Run], *, verbose: bool = False) -> str:
    hardware = ["RESOURCES", "INSTANCE TYPE"] if verbose else ["GPU"]
    probes = verbose and any(job["job_spec"]["probes"] for run in runs for job in run["jobs"])
    status = ["STATUS", *["PROBES"] * probes]
    headings = ["NAME", "BACKEND", *hardware, "PRICE", *status, "SUBMITTED", *["ERROR"] * verbose]
    return text.table(headings, (row for run in runs for row in _rows(run, verbose, probes)))


def _rows(run: Run, verbose: bool, probes: bool) -> Iterator[list[str]]:
    def row(name: str, job: JobSubmission | None, status: str, error: str | None) -> list[str]:
        cells = [
            name,
            *_placement(job, verbose),
            text.Status(status),
            *[_probes(job)] * probes,
            text.ago(job["submitted_at"] if job and run["service"] else run["submitted_at"]),
        ]
        return [*cells, error or ""] if verbose else cells

    name, latest = run["run_spec"]["run_name"], run["latest_job_submission"]
    if run["member"]:
        name = f"  {name}  {assignments(run['member']['variables'])}"
    if run["waits_for"]:
        yield row(name, None, f"pending (after {', '.join(run['waits_for'])})", None)
        return
    if run["sweep"]:
        yield row(name, None, f"{run['status_message']} ({counts(run['sweep'])})", run["error"])
        return
    if run["service"]:
        yield row(name, None, _service_status(run), run["error"])
        for label, replica in _replicas(run, verbose):
            is_unready = replica["status"] == "running" and not replica["is_serving"]
            status = "not ready" if is_unready else replica["status_message"]
            yield row(label, replica, status, replica["error"])
        return
    if latest and len(run["jobs"]) == 1 and run["status"] != "pending":
        was_stopped_later = run["status"] == "terminated" and latest["status"] in ("failed", "done")
        status = "stopped" if was_stopped_later else latest["status_message"]
        yield row(name, latest, status, run["error"])
        return
    yield row(name, None, run["status_message"], run["error"])
    for job in run["jobs"] if run["status"] != "pending" else ():
        latest = job["job_submissions"][-1]
        label = f"  job={job['job_spec']['job_num']}"
        yield row(label, latest, latest["status_message"], latest["error"])


def _service_status(run: Run) -> str:
    service, status = run["service"], run["status_message"]
    assert service is not None
    if status != "running":
        return status
    return f"{status} ({service['replicas_ready']}/{service['replicas_wanted']} ready)"


def _replicas(run: Run, verbose: bool) -> Iterator[tuple[str, JobSubmission]]:
    """Those that were only scaled down or stopped are of no interest."""
    for job in run["jobs"]:
        spec, latest = job["job_spec"], job["job_submissions"][-1]
        if latest["status"] not in FINISHED or (latest["error"] and (verbose or run["error"])):
            has_groups = run["run_spec"]["configuration"]["groups"]
            group = f"group={spec['replica_group']} " if has_groups else ""
            is_outdated = latest["deployment_num"] != run["deployment_num"] and not latest["error"]
            yield f"  {group}replica={spec['replica_num']}{' (outdated)' * is_outdated}", latest


def _probes(job: JobSubmission | None) -> str:
    probes = job["probes"] if job else ()
    return " ".join("ok" if each["success_streak"] else "failing" for each in probes)


def _placement(job: JobSubmission | None, verbose: bool) -> list[str]:
    data = job["job_runtime_data"] if job else None
    if data is None:
        return ["-"] * (4 if verbose else 3)
    offer = data["offer"]
    resources = offer["instance"]["resources"]
    hardware = (
        [text.machine(resources), text.instance_type(offer)] if verbose else [text.gpus(resources)]
    )
    return [text.backend(offer["backend"], offer["region"]), *hardware, text.price(offer["price"])]


def _footnote(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        name, service = run["run_spec"]["run_name"], run["service"]
        latest = (job["job_submissions"][-1] for job in run["jobs"])
        starting = (each for each in latest if each["status"] == "provisioning")
        messages = (each["termination_reason_message"] for each in starting)
        for message in dict.fromkeys(filter(None, messages)):
            yield text.printable(f"{name}: {message}")
        if service and service["rollout"] == "failed" and run["status"] not in FINISHED:
            yield f'\nThe last update of "{name}" failed. To see why: moorage why {name}'
    waiting = [
        run["run_spec"]["run_name"]
        for run in runs
        if any(job["job_submissions"][-1]["status"] == "submitted" for job in run["jobs"])
    ]
    if len(waiting) == 1:
        yield f"\n1 run is waiting. To see why: moorage why {waiting[0]}"
    elif waiting:
        yield f"\n{len(waiting)} runs are waiting. To see why: moorage why RUN"
