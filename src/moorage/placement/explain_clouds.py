"""What was found of clouds, in sentences."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from moorage.model.units import counted, span
from moorage.placement.cloud_survey import CloudFinding, CloudHoldup
from moorage.placement.clouds import CloudView

_REFUSALS_NAMED = 5
_OLD_PRICES = timedelta(days=2)


def cloud_cause(finding: CloudFinding) -> str:
    backend = finding.cloud.backend
    match finding.holdup:
        case CloudHoldup.NOT_YET_SEEN:
            return f"the server is fetching the offers of {backend}"
        case CloudHoldup.ZONE_IN_DOUBT:
            return f"{backend} has yet to answer the launches that decide its zone"
        case CloudHoldup.TIED_TO_ZONE:
            return f"{backend} has no offer for it in the zone of the fleet's instances"
        case CloudHoldup.UNUSABLE:
            return f"{backend} can't be used"
        case CloudHoldup.REFUSED:
            return f"{backend} gave it no instance that could start it"
        case _:
            return f"{backend} has no offer that suits it"


def cloud_lines(finding: CloudFinding, subject: str) -> Iterator[str]:
    subject = ", ".join(filter(None, (subject, finding.cloud.backend)))
    if finding.holdup is CloudHoldup.UNUSABLE:
        yield f"{subject}: {finding.cloud.fault}"
    if finding.holdup is CloudHoldup.NOT_YET_SEEN:
        yield f"{subject}: no offers yet"
    if finding.holdup is CloudHoldup.ZONE_IN_DOUBT:
        yield f"{subject}: one launch was refused, and others are still out"
    if finding.holdup is CloudHoldup.TIED_TO_ZONE:
        yield f"{subject}: with `placement: cluster`, it moves to another zone only once empty"
    if finding.holdup is CloudHoldup.KEPT_IN_ZONE:
        yield f"{subject}: `placement: cluster` keeps it in the zone of its minimum of `nodes`"
    if finding.misfits:
        yield f"{subject}: {finding.misfits.in_words()}"
    latest = list({refusal.place: refusal for refusal in finding.refusals}.values())
    yield from (f"{each.place}: {each.message}" for each in latest[-_REFUSALS_NAMED:])
    if (earlier := len(latest) - _REFUSALS_NAMED) > 0:
        yield f"and {counted(earlier, 'earlier refusal')}"


def caveat(cloud: CloudView, now: datetime) -> str | None:
    """What a reader of its offers should know."""
    catalog, trouble = cloud.catalog, cloud.fault
    if catalog and not trouble:
        age = now - catalog.priced_at
        trouble = catalog.limitation or (
            f"Its prices are {span(age)} old." if age > _OLD_PRICES else None
        )
    elif not trouble:
        trouble = "The server is still fetching its offers."
    return f"{cloud.backend}: {trouble}" if trouble else None
