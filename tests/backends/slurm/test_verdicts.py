import pytest

from moorage.backends.executor import Ending
from moorage.backends.slurm import verdicts, words
from moorage.backends.slurm.listings import Job

BOUND, SIGNALLED = {"kind": "bound"}, {"kind": "signalled"}
POLICY = (
    "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit"
    " limit, user's size and/or time limits)"
)


def ended(status, ending="exited"):
    return {"kind": "ended", "ending": ending, "exit_status": status, "message": None, "at": 1}


def dossier(log="", status=0, errors=""):
    receipt = {"status": status, "errors": errors}
    usual = {"job_id": "5", "withdrawal": None, "avoided_nodes": [], "now": 2}
    return {"log": log, "receipt": receipt, **usual}


# What the node reported, and Slurm's state or, once it has forgotten the job, a line of its log.
ENDINGS = {
    "an exit": ([BOUND, ended(7)], "COMPLETED", (Ending.EXITED, 7)),
    "an exit before the others timed out": ([BOUND, ended(7)], "TIMEOUT", (Ending.EXITED, 7)),
    "a clean exit on SIGTERM": ([BOUND, SIGNALLED, ended(0)], "TIMEOUT", (Ending.TIMED_OUT, 0)),
    "the command saw it first": ([BOUND, ended(143)], "PREEMPTED", (Ending.INTERRUPTED, 143)),
    "a kill for memory": ([BOUND, ended(137)], "OUT_OF_MEMORY", (Ending.OUT_OF_MEMORY, 137)),
    "a kill of its own": ([BOUND, ended(137)], "COMPLETED", (Ending.EXITED, 137)),
    "a silent node": ([BOUND], "NODE_FAIL", (Ending.NODE_FAILED, None)),
    "a node that never woke": ([], "BOOT_FAIL", (Ending.NODE_FAILED, None)),
    "no shared folder": ([], "FAILED", (Ending.SETUP_FAILED, None)),
    "a dead supervisor": ([BOUND, ended(None, "lost")], "RUNNING", (Ending.LOST, None)),
    "a forgotten time-out": (
        [BOUND, SIGNALLED],
        "slurmstepd: error: *** JOB 5 ON n CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***",
        (Ending.TIMED_OUT, None),
    ),
    "a forgotten kill for memory": (
        [BOUND, ended(137)],
        "slurmstepd: error: Detected 1 oom_kill event in StepId=5.batch.",
        (Ending.OUT_OF_MEMORY, 137),
    ),
    "no trace": ([BOUND], "nothing of use", (Ending.LOST, None)),
}


@pytest.mark.parametrize(("facts", "said", "expected"), ENDINGS.values(), ids=list(ENDINGS))
def test_endings(facts, said, expected):
    job = Job("5", said) if said.isupper() else verdicts.job_from_log(dossier(said))
    verdict = verdicts.judge({"facts": facts, "is_stopped": False}, dossier(), job)
    assert (verdict["ending"], verdict["exit_status"]) == expected


REFUSALS = {
    "a submit limit": (f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}", Ending.NO_ROOM),
    "a size limit": (f"sbatch: error: QOSMaxGRESPerJob\n{POLICY}", Ending.SETUP_FAILED),
    "an account": ("Invalid account or account/partition combination", Ending.SETUP_FAILED),
    "no answer": ("Socket timed out on send/recv operation", None),
}


@pytest.mark.parametrize(("errors", "expected"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusals(errors, expected):
    verdict = verdicts.refusal(dossier(status=1, errors=errors))
    assert (verdict and verdict["ending"]) == expected


@pytest.mark.parametrize("status", [-9, 137])
def test_a_killed_sbatch_may_have_submitted(status):
    assert verdicts.refusal(dossier(status=status)) is None


HOPELESS = {
    "QOSMaxWallDurationPerJobLimit": True,
    "AssocMaxCpuPerJobLimit": True,
    "QOSMaxJobsPerUserLimit": False,
    "QOSMaxGRESPerUser": False,
    "ReqNodeNotAvail, Reserved for maintenance": False,
}


@pytest.mark.parametrize(("reason", "expected"), HOPELESS.items(), ids=list(HOPELESS))
def test_hopeless_reasons(reason, expected):
    assert words.is_hopeless(reason) == expected


ESTIMATES = {
    "a first one": (None, 5000, 5000),
    "a drift": (5000, 5200, 5000),
    "a move": (5000, 9000, 9000),
    "a gap between two rounds of backfill": (5000, None, 5000),
    "a year from now": (5000, 365 * 24 * 3600, None),
    "the past": (None, 50, None),
}


@pytest.mark.parametrize(("shown", "given", "expected"), ESTIMATES.values(), ids=list(ESTIMATES))
def test_estimates(shown, given, expected):
    assert words.steady_estimate(shown, given, now=100) == expected
