"""Plans for runs."""

from moorage.control.plan import Plan
from moorage.control.runs import Caller
from moorage.model.run_spec import RunSpec
from moorage.model.units import counted
from moorage.placement.explain import explain
from moorage.placement.offers import Offers
from moorage.placement.place import Blocked, Placed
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
        "offers": [
            offer_view(o.instance.listing, o.share, o.availability, o.instance.name)
            for o in offers.first
        ],
        "total_offers": offers.total,
        "max_price": None if dearest is None else dearest / 1e6,
    }


def _decision_view(plan: Plan, outcome: Placed | Blocked) -> wire.Decision:
    if isinstance(outcome, Placed):
        instances = [pick.instance.name for pick in outcome.picks]
        return {
            "outcome": "starts",
            "verdict": None,
            "fleet": outcome.fleet.name,
            "instances": instances,
            "summary": f'There is room now in fleet "{outcome.fleet.name}".',
            "details": [],
            "next_step": None,
        }
    explanation = explain(outcome, waits=plan.waits)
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
