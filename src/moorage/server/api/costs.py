"""The route for what cloud instances have cost."""

from collections import defaultdict
from datetime import UTC, datetime

from fastapi import APIRouter, Response

from moorage.model.cost import Charge, charges
from moorage.server.api.context import Body, TheControl, TheReader, Time, reply
from moorage.store.ledger import Ledger, read_ledger
from moorage.wire.costs import CostRow, Costs, CostsBy

router = APIRouter()

_EVER = datetime(2000, 1, 1, tzinfo=UTC)


class GetCosts(Body):
    since: Time | None = None
    by: CostsBy = "fleet"


@router.post("/api/project/{project}/costs/get", response_model=Costs)
async def get_costs(body: GetCosts, control: TheControl, caller: TheReader) -> Response:
    since = body.since or _EVER
    ledger = await control.store.database.read(read_ledger, caller.project.id, since)
    now = control.writer.clock.now()
    by_name: dict[str | None, list[Charge]] = defaultdict(list)
    for charge in charges(ledger.instances, ledger.attempts, since, now):
        if charge.microdollars:
            by_name[_name(charge, body.by, ledger)].append(charge)
    rows = sorted((_row(*each) for each in by_name.items()), key=lambda row: -row["total"])
    present = (each for each in ledger.instances if each.finished_at is None)
    return reply(
        Costs(
            since=body.since.isoformat() if body.since else None,
            until=now.isoformat(),
            by=body.by,
            rows=rows,
            total=round(sum(row["total"] for row in rows), 6),
            hourly=sum(each.listing.price_microdollars for each in present) / 1e6,
        )
    )


def _name(charge: Charge, by: CostsBy, ledger: Ledger) -> str | None:
    if by == "fleet":
        return ledger.fleet_names[charge.fleet_id]
    if charge.run_id is None:
        return None
    run, user = ledger.runs[charge.run_id]
    return run if by == "run" else user


def _row(name: str | None, its: list[Charge]) -> CostRow:
    used = round(sum(each.microdollars for each in its if each.run_id))
    idle = round(sum(each.microdollars for each in its if not each.run_id))
    return {"name": name, "used": used / 1e6, "idle": idle / 1e6, "total": (used + idle) / 1e6}
