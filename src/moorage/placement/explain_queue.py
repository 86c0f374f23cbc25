"""A `Prospect`, in sentences."""

from moorage.model.units import counted, moment, span
from moorage.placement.outcomes import Verdict
from moorage.placement.outlook import MOST_JOBS_AHEAD, Prospect


def standing(prospect: Prospect) -> list[str]:
    """Its place in line, and then its estimate if that is a question."""
    ahead = prospect.position - 1
    place = f"{counted(ahead, 'run')} ahead of it" if ahead else "It is first in line"
    if prospect.is_reserved:
        place += ", and it keeps the room that comes free"
    if prospect.blocked.verdict is not Verdict.BUSY or prospect.blocked.fleets[0].excess:
        return [place]
    return [place, _estimate(prospect)]


def _estimate(prospect: Prospect) -> str:
    if at := prospect.starts_at:
        return f"It should start within {span(at - prospect.as_of)}, by {moment(at)}"
    if name := prospect.open_ended_run:
        return f'There is no estimate of its start, since run "{name}" has no `max_duration`'
    if prospect.is_far_back:
        return f"There is no estimate of its start while {MOST_JOBS_AHEAD:,} jobs are ahead of it"
    return "There is no estimate of its start"
