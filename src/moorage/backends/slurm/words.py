"""What Slurm's reasons and errors mean, and how we put them."""

import re
from datetime import UTC, datetime

TOO_FEW_NODES = ("PartitionNodeLimit", "PartitionConfig", "BadConstraints")

_QUOTE_CHARACTERS = 400
# Behind a job without a time limit, Slurm expects to wait a year or for centuries.
_ABSURD_WAIT_SECONDS = 180 * 24 * 3600
_DRIFT_SECONDS = 300

_REASONS = {
    "Resources": "it is next in line, and waits for nodes to come free",
    "Priority": "jobs with a higher priority are ahead of it",
    "ReqNodeNotAvail.*|Nodes required for job are DOWN.*|NodeDown": (
        "the nodes that would suit it are down, drained or reserved"
    ),
    "Reservation": "it waits for a reservation to begin",
    "JobHeldAdmin": "an admin has put it on hold",
    "JobHeldUser": "it was put on hold with scontrol",
    "Partition(Down|Inactive)": "its partition is closed",
    "PartitionTimeLimit": "its time limit is above the partition's",
    "PartitionNodeLimit|PartitionConfig": "it asks for more than the partition has or allows",
    "BadConstraints": "no node has what it asks for",
    "(Assoc|QOS).*Per(Job|Node).*": "it asks for more than one job may have",
    "(Assoc|QOS|Max).*(Grp|Max|Per|Limit).*": "the account or user is at one of its limits",
}
_HOPELESS = re.compile(
    "Partition(TimeLimit|NodeLimit|Config)|BadConstraints|InvalidQOS|(Account|QOS)NotAllowed"
    "|(Assoc|QOS)Max.*Per(Job|Node).*|QOSMin.*"
)
# Every refusal by policy mentions a "job submit limit", but a true one names itself.
_PASSING = re.compile(
    "(Max|Grp)Submit|temporarily un|Required partition not available|Job count limit"
)
_UNCERTAIN = re.compile(
    "timed out|Unable to contact|Zero Bytes|Unexpected message|connection", re.IGNORECASE
)


def quote(errors: str) -> str:
    """A command's complaints on one line, without a full stop."""
    lines = (re.sub(r"^(\w+: )?error: ", "", line.strip()) for line in errors.splitlines())
    text = "; ".join(dict.fromkeys(line.rstrip(".") for line in lines if line))
    return "".join(filter(str.isprintable, text))[-_QUOTE_CHARACTERS:]


def explain(reason: str) -> str:
    """A clause, which ends with Slurm's own word."""
    for pattern, clause in _REASONS.items():
        if re.fullmatch(pattern, reason):
            return f"{clause} ({quote(reason)})"
    return "Slurm has yet to consider it" if reason == "None" else f"the reason is {quote(reason)}"


def is_hopeless(reason: str) -> bool:
    return bool(_HOPELESS.fullmatch(reason))


def is_passing(errors: str) -> bool:
    """Whether `sbatch` may take the same job later."""
    return bool(_PASSING.search(errors))


def is_uncertain(errors: str) -> bool:
    """Whether the controller may have taken the job although `sbatch` failed."""
    return bool(_UNCERTAIN.search(errors))


def steady_estimate(shown: int | None, given: int | None, now: float) -> int | None:
    """The start to announce: the one that was, unless Slurm's has really moved."""
    if given is None or not 0 < given - now < _ABSURD_WAIT_SECONDS:
        return shown if shown and shown > now and given is None else None
    is_near = shown and abs(given - shown) <= max(_DRIFT_SECONDS, (given - now) / 10)
    return shown if is_near else given


def waiting_message(job_id: str, reason: str, starts_at: int | None) -> str:
    message = f"Job {job_id} is pending in Slurm: {explain(reason)}."
    if starts_at is None:
        return message
    start = datetime.fromtimestamp(starts_at, UTC)
    return f"{message} Slurm expects it to start by {start:%Y-%m-%d %H:%M} UTC."
