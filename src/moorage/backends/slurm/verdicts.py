"""How an attempt ended, from what its node reported and what Slurm says of the whole job."""

import re

from moorage.agent.slurm.protocol import Dossier, Fact, Member, Outcome, Verdict
from moorage.backends.executor import Ending
from moorage.backends.slurm import words
from moorage.backends.slurm.listings import FINAL_STATES, Job

_BY_SIGNAL = (137, 143)
# What slurmstepd writes to the job's log, which outlasts the controller's memory.
_STATES_BY_LOG = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "oom[-_]kill event": "OUT_OF_MEMORY",
    r"\*\*\* JOB .* CANCELLED AT": "CANCELLED",
}


def fact_of(member: Member, kind: str) -> Fact | None:
    return next((fact for fact in member["facts"] if fact["kind"] == kind), None)


def is_done(member: Member) -> bool:
    """Whether nothing of it runs, or ever will."""
    is_withheld = member["is_stopped"] and not member["facts"]
    return member["is_concluded"] or is_withheld or fact_of(member, "ended") is not None


def refusal(dossier: Dossier) -> Verdict | None:
    """If `sbatch` has certainly submitted nothing."""
    receipt = dossier["receipt"]
    if not receipt or receipt["status"] in (0, None) or words.is_uncertain(receipt["errors"]):
        return None
    if _was_killed(receipt):  # Login nodes do that to whatever exceeds their limits.
        return None
    if dossier["avoided_nodes"] and "node configuration" in receipt["errors"]:
        return _verdict(dossier, Ending.NO_ROOM, port_is_taken(dossier))
    ending = Ending.NO_ROOM if words.is_passing(receipt["errors"]) else Ending.SETUP_FAILED
    return _verdict(dossier, ending, f"Slurm refused the job: {words.quote(receipt['errors'])}.")


def _was_killed(receipt: Outcome) -> bool:
    """A site's wrapper reports a signal as a shell does."""
    status = receipt["status"] or 0
    return status < 0 or 128 < status <= 128 + 64


def port_is_taken(dossier: Dossier) -> str:
    return (
        f"Port {dossier['request']['fixed_port']} is in use on every node that would suit the job:"
        f" {', '.join(dossier['avoided_nodes'])}."
    )


def job_from_log(dossier: Dossier) -> Job:
    """Its state is empty if the log tells nothing."""
    states = (state for text, state in _STATES_BY_LOG.items() if re.search(text, dossier["log"]))
    return Job(dossier["job_id"] or "", next(states, ""))


def judge(member: Member, dossier: Dossier, job: Job | None) -> Verdict:
    """Of a member that is done, or whose job is. `job` is None if none was submitted."""
    own = fact_of(member, "ended")
    status = own["exit_status"] if own else None
    has_own_story = own is not None and own["ending"] != "lost"
    if member["is_stopped"] and not has_own_story:
        return _verdict(dossier, Ending.STOPPED)
    # Slurm's SIGTERM makes a command exit, and may reach it before it reaches the supervisor.
    may_be_slurms = fact_of(member, "signalled") or status in _BY_SIGNAL or not has_own_story
    was_ours = own and own["ending"] in ("stopped", "timed_out")
    if job and may_be_slurms and not was_ours and (found := _slurms_ending(member, dossier, job)):
        verdict = _verdict(dossier, *found)
        return verdict | {"exit_status": status, "at": own["at"] if own else verdict["at"]}
    if own and has_own_story:
        return Verdict(
            ending=own["ending"], exit_status=status, message=own["message"], at=own["at"]
        )
    return _verdict(dossier, *_unexplained(member, dossier, job))


def _slurms_ending(member: Member, dossier: Dossier, job: Job) -> tuple[Ending, str] | None:
    name = f"job {job.id}".strip()
    if job.is_preempted or job.state == "PREEMPTED":
        return Ending.INTERRUPTED, f"Slurm preempted {name}."
    match job.state:
        case "TIMEOUT" | "DEADLINE":
            limit = f" of {job.time_limit}" if job.time_limit else ""
            return Ending.TIMED_OUT, (
                f"Slurm ended {name} at its time limit{limit}. Without max_duration, that is the"
                " partition's default."
            )
        case "NODE_FAIL" | "BOOT_FAIL":
            return Ending.NODE_FAILED, f"A node of Slurm's {name} failed ({job.state})."
        case "OUT_OF_MEMORY":
            return Ending.OUT_OF_MEMORY, (
                f"Slurm's {name} used more memory than it asked for. Raise resources.memory."
            )
        case "CANCELLED" if dossier["withdrawal"] and not member["facts"]:
            return Ending(dossier["withdrawal"][0]), dossier["withdrawal"][1]
        case "CANCELLED":
            return Ending.INTERRUPTED, f"Someone cancelled {name} in Slurm."
    return None


def _unexplained(member: Member, dossier: Dossier, job: Job | None) -> tuple[Ending, str]:
    log = words.quote("\n".join(dossier["log"].splitlines()[-3:]))
    said = f" Its log ends: {log}." if log else ""
    if member["facts"]:
        return Ending.LOST, f"The job's supervisor was killed, or its node failed.{said}"
    if job and job.state in FINAL_STATES:
        why = f" ({job.reason})" if job.reason != "None" else ""
        return Ending.SETUP_FAILED, (
            f"Slurm's job {job.id} was {job.state}{why} before Moorage's agent ran.{said}"
            " Check that the compute nodes have Python 3.8 or later, and share the home folder or"
            " work_dir."
        )
    if dossier["withdrawal"]:
        return Ending(dossier["withdrawal"][0]), dossier["withdrawal"][1]
    receipt = dossier["receipt"]
    if receipt and receipt["status"] == 0:
        return Ending.LOST, f"Slurm no longer knows the job, which never ran.{said}"
    cause = (receipt and words.quote(receipt["errors"])) or "sbatch was cut short"
    return Ending.NO_ROOM, f"The job did not reach Slurm: {cause}."


def _verdict(dossier: Dossier, ending: Ending, message: str | None = None) -> Verdict:
    return Verdict(ending=ending, exit_status=None, message=message, at=dossier["now"])
