"""Applying a run: plan, ask, submit, attach."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial

import click

from moorage.cli import options, overrides, text
from moorage.cli.attached import attach, note
from moorage.cli.forwarded import Forwarded
from moorage.cli.offer import listing
from moorage.cli.overrides import Flags
from moorage.cli.plan import plan_text
from moorage.cli.service_status import address_lines, await_readiness
from moorage.cli.ssh_config import set_up_ssh
from moorage.client.api import Api
from moorage.client.channel import JobRef
from moorage.client.forwarding import Ports, check_ports, declared_ports
from moorage.client.sdk import Client
from moorage.client.ssh_config import config_file, write_hosts
from moorage.client.submission import GitLogin, prepare_run
from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.mounts import Repo
from moorage.spec.ports import Port
from moorage.spec.profiles import Profile
from moorage.spec.runs import BaseRun
from moorage.spec.task import Task
from moorage.wire.home import Home
from moorage.wire.runs import FINISHED, Run, RunPlan, RunSpec

_QUICK_SETUP_SECONDS = 2


def with_run_flags(configuration: BaseRun, flags: Flags) -> BaseRun:
    own = {
        "name": flags["name"] or configuration.name,
        "env": configuration.env | overrides.env_of(flags),
        "repos": _repos(configuration, flags),
        **_ports(configuration, flags),
    }
    return overrides.with_overrides(configuration, flags).model_copy(update=own)


def prepare(
    api: Api,
    configuration: BaseRun,
    profile: Profile | None,
    path: str,
    flags: Flags,
    upcoming: Mapping[str, Sequence[str]],
) -> RunSpec:
    return prepare_run(
        api,
        configuration,
        path=path,
        arguments=flags["arguments"],
        profile=profile,
        git_login=_login(flags),
        upcoming=upcoming,
    )


def plan_run(api: Api, spec: RunSpec, flags: Flags) -> RunPlan:
    plan = api.get_plan(spec, **listing(flags))
    click.echo(plan_text(plan, verbose=flags["verbose"]) + "\n")
    return plan


def submit(api: Api, plan: RunPlan, flags: Flags, ports: Ports) -> Run | None:
    """None if the user declines, or there is nothing to do. `ports` are about to be forwarded."""
    needed = partial(check_ports, ports, flags["host"])
    run = _carry_out(api, plan, needed, yes=flags["yes"], force=flags["force"])
    is_workplace = plan["effective_run_spec"]["configuration"]["type"] == "dev-environment"
    # Also if it is left as it is: it may have been submitted from another machine.
    if is_workplace and (run or plan["current_resource"]):
        set_up_ssh(api, may_ask=run is not None and not flags["yes"])
    elif config_file(Home()).exists():
        write_hosts(api, Home())
    for line in address_lines(run, api.connection) if run and run["service"] else ():
        click.echo(text.printable(line))
    return run


def apply_run(
    api: Api, configuration: BaseRun, profile: Profile | None, path: str, flags: Flags
) -> None:
    plan = plan_run(api, prepare(api, configuration, profile, path, flags, {}), flags)
    ports = {**declared_ports(plan["job_plans"][0]["job_spec"]), **flags["ports"]}
    # Of a sweep's members, `moorage attach` picks the one whose ports are forwarded.
    ports = {} if flags["detach"] or plan["members"] else ports
    if (run := submit(api, plan, flags, ports)) is None:
        return
    name, before = run["run_spec"]["run_name"], plan["current_resource"]
    if run["service"] and before and before["id"] == run["id"]:
        if flags["detach"]:
            note(f"To follow it: moorage wait --ready {name}")
            return
        sys.exit(not await_readiness(api, run, note))
    if not flags["detach"]:
        with closing(Forwarded(api, JobRef(name), flags["ports"], flags["host"], note)) as link:
            forwarded = link if ports or isinstance(configuration, DevEnvironment) else None
            sys.exit(not attach(api, run, may_ask=not flags["yes"], forwarded=forwarded))
    check_start(api, run)
    note(f"To follow it: moorage logs -f {name}")


def check_start(api: Api, run: Run) -> None:
    run = _await_start(api, run)
    # A failure of the commands is left out: whether it came in time would be luck.
    if run["status"] == "failed" and not _has_started(run):
        sys.exit(text.reasons(api.why(run_id=run["id"])))


def _await_start(api: Api, run: Run) -> Run:
    """Most setups succeed or fail in a blink, and a script wants to know which."""
    deadline = time.monotonic() + _QUICK_SETUP_SECONDS
    while run["status"] in ("provisioning", "terminating") and not _has_started(run):
        if (left := deadline - time.monotonic()) <= 0:
            break
        run = api.watch_run(run, left)
    return run


def _has_started(run: Run) -> bool:
    return any(each["started_at"] for job in run["jobs"] for each in job["job_submissions"])


def _carry_out(
    api: Api, plan: RunPlan, check_local_ports: Callable[[], None], *, yes: bool, force: bool
) -> Run | None:
    active = plan["current_resource"]
    if active and active["status"] in FINISHED:
        active = None
    name = plan["effective_run_spec"]["run_name"]
    changes = ", ".join(plan["changes"])
    # Applying the file that it went back to is how a user puts a failed update behind them.
    was_undone = bool(active and active["service"] and active["service"]["rollout"] == "failed")
    updates = plan["action"] == "update" and (bool(changes) or was_undone) and not force

    if active is None:
        question = f'Submit run "{name}"?' if name else "Submit the run?"
    elif updates and not changes:
        question = f'Run "{name}" went back to this version when an update failed. Keep it?'
    elif updates and plan["rolls_out"]:
        question = f'Run "{name}" is active, and differs in: {changes}. Replace its replicas?'
    elif updates:
        question = f'Run "{name}" is active. Update its {changes} in place?'
    elif changes:
        question = f'Run "{name}" is active, and differs in: {changes}. Stop it and start again?'
    elif yes and not force and active["status"] != "terminating":
        click.echo(f'Run "{name}" is active and unchanged. To start it again, pass --force.')
        return None
    else:
        question = f'Run "{name}" is active and unchanged. Stop it and start again?'
    if not yes and not options.confirm(question):
        return None

    # An active run, or whoever is attached to it, may be what holds the ports.
    if active is None:
        check_local_ports()
    if active and not updates:
        note(f'Stopping run "{name}" first.')
    run = Client(api).runs.apply_plan(plan, restart=not updates).data
    click.echo(f'{"Updated" if updates else "Submitted"} run "{run["run_spec"]["run_name"]}".')
    return run


def _ports(configuration: BaseRun, flags: Flags) -> dict[str, tuple[Port, ...]]:
    """Where the configuration has no `ports` to keep them in, the flags last while attached."""
    has_groups = isinstance(configuration, Task) and configuration.groups
    if isinstance(configuration, Task | DevEnvironment) and not has_groups:
        kept = (port for port in configuration.ports if port.container_port not in flags["ports"])
        given = (Port(local_port=local, container_port=p) for p, local in flags["ports"].items())
        return {"ports": (*kept, *given)}
    if flags["ports"] and flags["detach"]:
        raise click.UsageError("For this run, --port works only while attached.")
    return {}


def _repos(configuration: BaseRun, flags: Flags) -> tuple[Repo, ...]:
    if flags["no_repo"]:
        if flags["repo"]:
            raise click.UsageError("--repo and --no-repo cannot be combined.")
        return ()
    repos = configuration.repos
    if flags["repo"]:
        repos = (_from_here(overrides.parse_flag("--repo", Repo, flags["repo"])),)
    revision = {"branch": flags["repo_branch"], "hash": flags["repo_hash"]}
    revision = {field: value for field, value in revision.items() if value}
    if not repos and (revision or _login(flags)):
        raise click.UsageError('There is no repo to check out. Pass --repo, or add "repos".')
    return tuple(repo.model_copy(update=revision) for repo in repos)


def _from_here(repo: Repo) -> Repo:
    """A path on the command line starts at the current folder, not at the file's."""
    if repo.local_path is None:
        return repo
    return repo.model_copy(
        update={"local_path": os.path.abspath(os.path.expanduser(repo.local_path))}
    )


def _login(flags: Flags) -> GitLogin | None:
    key = flags["git_identity"].read_text(errors="replace") if flags["git_identity"] else None
    return GitLogin(flags["token"], key) if flags["token"] or key else None
