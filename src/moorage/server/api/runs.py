"""Routes for runs."""

import asyncio
from contextlib import suppress
from typing import Annotated, Literal, Self
from uuid import UUID

from fastapi import APIRouter, Response
from fastapi import Body as OptionalBody
from pydantic import Field, model_validator

from moorage.control import access, runs
from moorage.control.admission import admit, admit_ahead, admit_listing, effective
from moorage.control.control import Control
from moorage.control.plan import Plan, plan_offers, plan_run
from moorage.control.predecessors import History, predecessors
from moorage.control.runs import Caller
from moorage.control.why_tied import explain_run
from moorage.model.run import RunStatus
from moorage.model.run_spec import Envelope, RunSpec
from moorage.placement.listing import View
from moorage.server.api.context import (
    CLOSING,
    Body,
    Names,
    TheActivity,
    TheCaller,
    TheControl,
    TheReader,
    TheUser,
    Time,
    projects_of,
    reply,
)
from moorage.server.api.doorway import TheDoorway
from moorage.server.views.offers import cloud_notes
from moorage.server.views.plans import plan_view
from moorage.server.views.runs import run_view, why_view
from moorage.store import queries
from moorage.store.queries import Page, RunRecord
from moorage.wire import runs as wire

router = APIRouter()


class ListRuns(Body):
    project_name: str | None = None
    repo_id: str | None = None
    username: str | None = None
    only_active: bool = False
    name_pattern: Annotated[str, Field(max_length=100)] | None = None
    statuses: Annotated[list[RunStatus], Field(max_length=len(RunStatus))] | None = None
    run_type: Literal["task", "service", "dev-environment"] | None = None
    fleet_name: str | None = None
    sweep_id: UUID | None = None
    include_members: bool = False
    include_jobs: bool = True
    job_submissions_limit: Annotated[int, Field(ge=0, le=10)] | None = None
    limit: Annotated[int, Field(ge=0, le=1000)] = 100
    ascending: bool = False
    prev_submitted_at: Time | None = None
    prev_run_id: UUID | None = None


class GetRun(Body):
    run_name: str | None = None
    id: UUID | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.run_name is None) == (self.id is None):
            raise ValueError('give either "run_name" or "id"')
        return self

    async def find(self, control: Control, caller: Caller) -> RunRecord:
        run_id = str(self.id) if self.id else None
        return await control.find_run(caller, name=self.run_name, run_id=run_id)


class WatchRun(GetRun):
    last_processed_at: Time
    timeout: Annotated[float, Field(ge=0, le=60)] = 30


class GetPlan(Body):
    run_spec: RunSpec
    max_offers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    reverse_offers: bool = False
    full_offers: bool = False
    unallocated_resources: bool = False
    for_offers_only: bool = False


class SeenRun(Envelope):
    run_spec: RunSpec


class AcceptedPlan(Envelope):
    run_spec: RunSpec
    current_resource: SeenRun | None = None


class ApplyPlan(Body):
    plan: AcceptedPlan
    force: bool


class CheckRun(Body):
    run_spec: RunSpec
    runs: Names = []
    fleets: Names = []
    volumes: Names = []


class RetryRun(Body):
    run_name: str


class DeleteRuns(Body):
    runs_names: Names


class StopRuns(DeleteRuns):
    abort: bool


@router.post("/api/runs/list", response_model=list[wire.Run])
async def list_runs(
    control: TheControl,
    user: TheUser,
    doorway: TheDoorway,
    body: Annotated[ListRuns, OptionalBody(default_factory=ListRuns)],
) -> Response:
    projects = projects_of(user, control, only=body.project_name, past=True)
    after_id = str(body.prev_run_id) if body.prev_run_id else None
    records = await control.store.database.read(
        queries.list_runs,
        [project.id for project in projects],
        Page(body.limit, body.ascending, body.prev_submitted_at, after_id),
        user_name=body.username,
        repo_id=body.repo_id,
        only_active=body.only_active,
        name_part=body.name_pattern,
        statuses=body.statuses,
        run_type=body.run_type,
        fleet_name=body.fleet_name,
        sweep_id=str(body.sweep_id) if body.sweep_id else None,
        with_members=body.include_members,
        tries=body.job_submissions_limit,
    )
    views = [doorway.into(run_view(record, control)) for record in records]
    return reply(views if body.include_jobs else [view | {"jobs": []} for view in views])


@router.post("/api/project/{project}/runs/get", response_model=wire.Run)
async def get_run(
    body: GetRun, control: TheControl, caller: TheReader, doorway: TheDoorway
) -> Response:
    return reply(doorway.into(run_view(await body.find(control, caller), control)))


@router.post("/api/project/{project}/runs/watch", response_model=wire.Run)
async def watch_run(
    body: WatchRun, control: TheControl, caller: TheReader, activity: TheActivity
) -> Response:
    """Answer once the run has changed since `last_processed_at`, or after `timeout` seconds."""
    run_id = str(body.id) if body.id else (await body.find(control, caller)).run.id
    topics = (run_id, CLOSING, access.ACCESS)
    with control.writer.bell.listen(*topics) as changes, suppress(TimeoutError):
        async with asyncio.timeout(body.timeout):
            while (run := control.state.runs.get(run_id)) and not activity.is_closing:
                if run.project_id != caller.project.id or run.updated_at > body.last_processed_at:
                    break
                await changes.wait()
                access.require_member(control.state, caller.user, caller.project)
    return reply(run_view(await control.find_run(caller, run_id=run_id), control))


@router.post("/api/project/{project}/runs/why", response_model=wire.Why)
async def get_why(body: GetRun, control: TheControl, caller: TheReader) -> Response:
    record = await body.find(control, caller)
    return reply(why_view(record.run, await explain_run(record, control), control.store.logs))


@router.post("/api/project/{project}/runs/get_plan", response_model=wire.RunPlan)
async def get_plan(
    body: GetPlan, control: TheControl, caller: TheCaller, doorway: TheDoorway
) -> Response:
    spec = effective(body.run_spec)
    view = View(
        limit=body.max_offers or View().limit,
        dearest_first=body.reverse_offers,
        whole=body.full_offers,
        unallocated=body.unallocated_resources,
        for_listing=body.for_offers_only,
    )

    async def rehearse(history: History) -> Plan:
        state = control.state
        admit(state, control.store.uploads, caller, spec, planning=True)
        active = runs.active_run(state, caller, spec)
        is_update = active and runs.can_update(caller, active, spec)
        after = () if is_update else predecessors(state, caller.project.id, spec, history)
        with control.writer.rehearsal() as tx:
            return plan_run(tx, caller, spec, view, after)

    current = None
    await _refresh_offers(control, caller, spec, for_listing=body.for_offers_only)
    if body.for_offers_only:
        admit_listing(control.state, caller, spec)
        plan = plan_offers(control.state, caller, spec, view)
    else:
        if spec.run_name:
            read = control.store.database.read
            current = await read(queries.find_run, caller.project.id, name=spec.run_name)
        plan = await control.with_history(caller, spec, rehearse)
    current_view = run_view(current, control) if current else None
    notes = cloud_notes(control, caller.project.id, spec.configuration.backends)
    return reply(
        doorway.into_plan(plan_view(plan, caller, body.run_spec, spec, current_view, notes))
    )


@router.post("/api/project/{project}/runs/apply", response_model=wire.Run)
async def apply_plan(
    body: ApplyPlan, control: TheControl, caller: TheCaller, doorway: TheDoorway
) -> Response:
    spec, seen = effective(body.plan.run_spec), body.plan.current_resource
    await _refresh_offers(control, caller, spec)
    run = await control.apply_run(
        caller, spec, seen=seen.run_spec if seen else None, force=body.force
    )
    return reply(doorway.into(run_view(await control.find_run(caller, run_id=run.id), control)))


@router.post("/api/project/{project}/runs/check")
async def check_run(body: CheckRun, control: TheControl, caller: TheCaller) -> None:
    """Refuse what `apply` would, once the runs, fleets and volumes named here are applied."""
    spec, state, uploads = effective(body.run_spec), control.state, control.store.uploads

    async def check(history: History) -> None:
        admit_ahead(state, uploads, caller, spec, fleets=body.fleets, volumes=body.volumes)
        if active := runs.active_run(state, caller, spec):
            runs.check_may_replace(state, caller, active)
        predecessors(state, caller.project.id, spec, history, upcoming=body.runs)

    await control.with_history(caller, spec, check)


@router.post("/api/project/{project}/runs/retry", response_model=wire.Run)
async def retry_run(body: RetryRun, control: TheControl, caller: TheCaller) -> Response:
    """Run again the members of a finished sweep that are not done."""
    run = await control.retry_sweep(caller, body.run_name)
    return reply(run_view(await control.find_run(caller, run_id=run.id), control))


async def _refresh_offers(
    control: Control, caller: Caller, spec: RunSpec, *, for_listing: bool = False
) -> None:
    """A run that can't go to a backend doesn't wait for word from it."""
    wanted = spec.configuration
    named = {fleet.name for fleet in wanted.fleets or ()}
    fleets = (f for f in control.state.fleets_of(caller.project.id) if not named or f.name in named)
    if for_listing or any(fleet.is_elastic for fleet in fleets):
        await control.refresh_offers(caller.project.id, wanted.backends)


@router.post("/api/project/{project}/runs/stop")
async def stop_runs(body: StopRuns, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(runs.stop, caller, body.runs_names, abort=body.abort)


@router.post("/api/project/{project}/runs/delete")
async def delete_runs(body: DeleteRuns, control: TheControl, caller: TheCaller) -> None:
    await control.delete_runs(caller, body.runs_names)
