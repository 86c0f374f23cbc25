"""Plans for runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from moorage.control.plan import Plan
from moorage.control.runs import Caller
from moorage.model.job import kinds_of
from moorage.model.pipeline import fault_after
from moorage.model.replicas import may_sleep
from moorage.model.run import Run, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.model.serving import ROOM_PATIENCE
from moorage.model.sweep import size_of, width_of
from moorage.model.units import counted, dollars, duration, moment, span
from moorage.placement.explain import explain
from moorage.placement.explain_clusters import finding_lines
from moorage.placement.explain_queue import standing
from moorage.placement.listing import Offers
from moorage.placement.outcomes import Blocked, Placed, Verdict
from moorage.server.views.offers import dearest, offers_view
from moorage.server.views.queue import VERDICTS, place_view
from moorage.server.views.runs import job_spec_views
from moorage.spec.errors import show
from moorage.spec.service import Service
from moorage.spec.task import Task
from moorage.wire import runs as wire


def plan_view(
    plan: Plan,
    caller: Caller,
    sent: RunSpec,
    effective: RunSpec,
    current: wire.Run | None,
    notes: list[str],
) -> wire.RunPlan:
    task = effective.configuration
    members = size_of(task) if isinstance(task, Task) and task.matrix else None
    decision = _decision_view(plan, plan.outcome, effective) if plan.outcome else None
    if decision and isinstance(task, Task) and task.matrix:
        decision = _for_sweep(decision, task)
    return {
        "project_name": caller.project.name,
        "user": caller.user.name,
        "run_spec": sent.model_dump(mode="json"),
        "effective_run_spec": effective.model_dump(mode="json"),
        "job_plans": [
            _job_plan_view(*pair)
            for pair in zip(
                job_spec_views(effective.run_name or "dry-run", kinds_of(effective)),
                plan.offers,
                strict=True,
            )
        ],
        "current_resource": current,
        "action": "update" if plan.updates else "create",
        "decision": decision and _with_predecessors(decision, plan.after),
        "changes": list(plan.changes),
        "rolls_out": plan.rolls_out,
        "notes": notes,
        "members": members,
    }


def _for_sweep(first: wire.Decision, task: Task) -> wire.Decision:
    size, width = size_of(task), width_of(task)
    pace = f"{width} at a time" if width < size else "as there is room"
    summary = f"The sweep has {counted(size, 'member')}, which start in order, {pace}."
    details = [f"For the first: {first['summary']}", *first["details"]]
    return {**first, "summary": summary, "details": details}


def _with_predecessors(if_due: wire.Decision, after: Sequence[Run]) -> wire.Decision:
    if all(run.status is RunStatus.DONE for run in after):
        # It may be older than the user thinks.
        done = [f'"{run.name}" has been done since {moment(run.updated_at)}' for run in after]
        return {**if_due, "details": [*if_due["details"], *done]}
    unplaced: wire.Decision = {**if_due, "fleet": None, "instances": [], "preempts": []}
    unplaced["position"] = unplaced["estimated_start"] = unplaced["verdict"] = None
    if broken := next((r for r in after if r.is_finished and r.status is not RunStatus.DONE), None):
        summary = f"The run would fail: {fault_after(broken)}."
        step = f"To see why: moorage why {broken.name}"
        return {
            **unplaced,
            "outcome": "fails",
            "summary": summary,
            "details": [],
            "next_step": step,
        }
    names = ", ".join(show(run.name) for run in after if not run.is_finished)
    return {
        **unplaced,
        "outcome": "waits",
        "summary": f"The run would wait for {names}, holding nothing.",
        "details": [f"If it were due now: {if_due['summary']}", *if_due["details"]],
        # Making room now would not start it, and may stop the very runs that it waits for.
        "next_step": if_due["next_step"] if if_due["verdict"] == "never" else None,
    }


def _job_plan_view(job: wire.JobSpec, offers: Offers) -> wire.JobPlan:
    return {
        "job_spec": job,
        "offers": offers_view(offers),
        "total_offers": offers.total,
        "max_price": dearest(offers),
    }


def _decision_view(plan: Plan, outcome: Placed | Blocked, spec: RunSpec) -> wire.Decision:
    if isinstance(outcome, Blocked) and not plan.stops_first:
        return _blocked_view(plan, outcome)
    if isinstance(outcome, Blocked):
        fleet, instances = outcome.fleets[0].fleet, []
        summary = "Each replica will stop, then start: its successor needs its port."
        details = ["Meanwhile, requests wait unless another replica serves them"]
        if outcome.request.disks:
            summary = summary.replace("port", "volume")
        else:
            details.append("To update without a gap, have the commands listen on $PORT")
    else:
        fleet, instances = outcome.fleet, [pick.instance.name for pick in outcome.picks]
        summary, details = _start_in_words(outcome, plan.run_names)
        service = spec.configuration
        if plan.rolls_out:
            details.append("Each replica serves until its successor is ready")
        elif isinstance(service, Service) and may_sleep(service) and not plan.updates:
            details.append("It has no replica until a request comes")
    return {
        **place_view(None),
        "preempts": [],
        "outcome": "starts",
        "verdict": None,
        "fleet": fleet.name,
        "instances": instances,
        "price": outcome.price_microdollars / 1e6 if isinstance(outcome, Placed) else None,
        "summary": summary,
        "details": details,
        "next_step": None,
    }


def _blocked_view(plan: Plan, blocked: Blocked) -> wire.Decision:
    explanation = explain(blocked, plan.run_names, waits=plan.waits)
    subject = "A new replica" if blocked.request.is_later_replica else "The run"
    fate, details, next_step = "fail", list(explanation.details), explanation.next_step
    if plan.victims:
        fate = f"preempt {', '.join(map(show, plan.victims))}"
    elif plan.prospect:
        ahead = plan.prospect.position - 1
        fate = f"wait behind {counted(ahead, 'run')}" if ahead else "wait"
        details += standing(plan.prospect)[1:]
    if plan.rolls_out and blocked.verdict is not Verdict.RELEASING:
        details.append(
            f"The old replicas serve meanwhile. After {span(ROOM_PATIENCE)}, the update is undone"
        )
        next_step = "Make room for one more replica, or pass --force to stop it and start again."
    return {
        **place_view(plan.prospect),
        "preempts": list(plan.victims),
        "outcome": "waits" if plan.waits else "fails",
        "verdict": VERDICTS[blocked.verdict],
        "fleet": None,
        "instances": [],
        "price": None,
        "summary": f"{subject} would {fate}: {explanation.cause}.",
        "details": details,
        "next_step": next_step,
    }


def _start_in_words(placed: Placed, run_names: Mapping[str, str]) -> tuple[str, list[str]]:
    fleet = f'fleet "{placed.fleet.name}"'
    if placed.order is None:
        return _on_hosts_in_words(placed, fleet)
    survey, demands = placed.order.survey, placed.order.demands
    summary = f"It goes to the scheduler of {survey.cluster.name}, in {fleet}."
    finding = survey.finding(None)
    if survey.seems_to_fit:
        finding = replace(finding, full=())
    elif demands[0].patience_seconds is None:
        summary += " That looks full, so it will wait in the cluster's own queue."
    else:
        patience = duration(demands[0].patience_seconds)
        summary += f" That looks full: with no node after {patience}, it is withdrawn."
    return summary, list(finding_lines(finding, survey.cluster.name, run_names))


def _on_hosts_in_words(placed: Placed, fleet: str) -> tuple[str, list[str]]:
    microdollars = placed.price_microdollars
    price = f" The run costs {dollars(microdollars)} an hour." if microdollars else ""
    if not placed.launches:
        return f"There is room now in {fleet}.{price}", []
    reused = len({pick.instance.id for pick in placed.picks}) - len(placed.launches)
    launches = f"launches {counted(len(placed.launches), 'instance')} in {fleet}"
    summary = f"It {launches}{f', and reuses {reused}' * bool(reused)}.{price}"
    kinds = Counter(instance.listing for instance in placed.launches).items()
    return summary, [
        f"{count} x {each.places[0]}, at {dollars(each.price_microdollars)} an hour"
        for each, count in kinds
    ]
