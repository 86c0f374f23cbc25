"""Plans for runs."""

from collections.abc import Mapping
from dataclasses import replace

from moorage.control.plan import Plan
from moorage.control.runs import Caller
from moorage.model.run_spec import RunSpec
from moorage.model.units import counted, duration
from moorage.placement.explain import explain
from moorage.placement.explain_clusters import finding_lines
from moorage.placement.listing import Offers
from moorage.placement.outcomes import Blocked, Placed
from moorage.server.views.offers import offer_view
from moorage.server.views.runs import VERDICTS, job_spec_views
from moorage.wire import runs as wire


def plan_view(
    plan: Plan, caller: Caller, sent: RunSpec, effective: RunSpec, current: wire.Run | None
) -> wire.RunPlan:
    return {
        "project_name": caller.project.name,
        "user": caller.user.name,
        "run_spec": sent.model_dump(mode="json"),
        "effective_run_spec": effective.model_dump(mode="json"),
        "job_plans": [
            _job_plan_view(*pair)
            for pair in zip(job_spec_views(effective), plan.offers, strict=True)
        ],
        "current_resource": current,
        "action": "update" if plan.updates else "create",
        "decision": _decision_view(plan, plan.outcome) if plan.outcome else None,
        "changes": list(plan.changes),
    }


def _job_plan_view(job: wire.JobSpec, offers: Offers) -> wire.JobPlan:
    dearest = offers.max_price_microdollars
    return {
        "job_spec": job,
        "offers": [offer_view(o.listing, o.share, o.availability, o.name) for o in offers.first],
        "total_offers": offers.total,
        "max_price": None if dearest is None else dearest / 1e6,
    }


def _decision_view(plan: Plan, outcome: Placed | Blocked) -> wire.Decision:
    if isinstance(outcome, Placed):
        summary, details = _start_in_words(outcome, plan.run_names)
        instances = [pick.instance.name for pick in outcome.picks]
        return {
            "outcome": "starts",
            "verdict": None,
            "fleet": outcome.fleet.name,
            "instances": instances,
            "summary": summary,
            "details": details,
            "next_step": None,
        }
    explanation = explain(outcome, plan.run_names, waits=plan.waits)
    fate = "fail"
    if plan.waits:
        fate = f"wait behind {counted(plan.runs_ahead, 'run')}" if plan.runs_ahead else "wait"
    return {
        "outcome": "waits" if plan.waits else "fails",
        "verdict": VERDICTS[outcome.verdict],
        "fleet": None,
        "instances": [],
        "summary": f"The run would {fate}: {explanation.cause}.",
        "details": list(explanation.details),
        "next_step": explanation.next_step,
    }


def _start_in_words(placed: Placed, run_names: Mapping[str, str]) -> tuple[str, list[str]]:
    fleet = f'fleet "{placed.fleet.name}"'
    if placed.order is None:
        return f"There is room now in {fleet}.", []
    survey, demands = placed.order.survey, placed.order.demands
    summary = f"It goes to the scheduler of {survey.cluster.name}, in {fleet}."
    finding = survey.finding(None)
    if survey.seems_to_fit:
        finding = replace(finding, full=())
    else:
        patience = duration(demands[0].patience_seconds)
        summary += f" That looks full: with no node after {patience}, it is withdrawn."
    return summary, list(finding_lines(finding, survey.cluster.name, len(demands), run_names))
