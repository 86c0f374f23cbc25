"""Reads what `scontrol`, `squeue` and `sacct` print. Their JSON needs an optional plugin."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

NODES = ("scontrol", "--oneliner", "--details", "show", "node")
PARTITIONS = ("scontrol", "--oneliner", "show", "partition")
_JOB_FIELDS = "JobID:|,State:|,StartTime:|,PreemptTime:|,TimeLimit:|,Reason:|,Name:"

_KEY = re.compile(r"(?:^|\s)([A-Z][A-Za-z_]*)=")
# These hold whatever an admin has typed, and come last.
_FREE_TEXT = re.compile(r"\s(Reason|Comment|Extra)=")
_GPUS = re.compile(r"gpu(?::(?!no_consume)([^:]*))?(?::no_consume)?:([0-9]{1,12})")

FINAL_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE"),
    *("OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"),
)


@dataclass(frozen=True, slots=True)
class SlurmNode:
    name: str
    partitions: tuple[str, ...]
    arch: str
    """Empty until the node has first booted."""
    states: frozenset[str]
    reason: str
    cpus: int
    cpus_used: int
    memory_mib: int
    memory_used_mib: int
    gpus: dict[str, int]
    """By GRES type, which is empty where the site has named none."""
    gpus_used: dict[str, int]


@dataclass(frozen=True, slots=True)
class Partition:
    name: str
    state: str
    max_minutes: int | None
    max_nodes: int | None
    rules: dict[str, str]

    def admits(self, account: str | None, qos: str | None) -> bool:
        """As far as we can tell: a user's default account and QOS are unknown to us."""
        for kind, ours in (("Accounts", account), ("Qos", qos)):
            allowed = self.rules.get(f"Allow{kind}", "ALL").lower().split(",")
            denied = self.rules.get(f"Deny{kind}", "").lower().split(",")
            if ours and (ours.lower() in denied or not {"all", ours.lower()} & {*allowed}):
                return False
        return "YES" not in (self.rules.get("RootOnly"), self.rules.get("ReqResv"))


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    state: str
    starts_at: int | None = None
    is_preempted: bool = False
    """Also during the grace, while its state is still `RUNNING`."""
    time_limit: str = ""
    reason: str = "None"


def read_nodes(text: str) -> list[SlurmNode]:
    return [
        SlurmNode(
            name=fields["NodeName"],
            partitions=tuple(filter(None, fields.get("Partitions", "").split(","))),
            arch=fields.get("Arch", ""),
            states=frozenset(
                re.findall("[A-Z_]+", fields.get("State", "").replace("*", "+NOT_RESPONDING"))
            ),
            reason=re.sub(r"\s*\[[^][]*@[^][]*\]$", "", fields.get("Reason", "")),
            cpus=_number(fields.get("CPUEfctv") or fields.get("CPUTot")) or 0,
            cpus_used=_number(fields.get("CPUAlloc")) or 0,
            memory_mib=_memory_for_jobs(fields),
            memory_used_mib=_number(fields.get("AllocMem")) or 0,
            gpus=read_gpus(fields.get("Gres", "")),
            gpus_used=read_gpus(fields.get("GresUsed", "")),
        )
        for fields in _records(text, "NodeName")
    ]


def _memory_for_jobs(fields: dict[str, str]) -> int:
    whole, kept = (_number(fields.get(key)) or 0 for key in ("RealMemory", "MemSpecLimit"))
    return max(whole - kept, 0)


def read_gpus(gres: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for entry in re.sub(r"\([^)]*\)", "", gres).split(","):
        if found := _GPUS.fullmatch(entry.removeprefix("gres/").removeprefix("gres:")):
            counts[found[1] or ""] += int(found[2])
    return dict(+counts)


def read_partitions(text: str) -> dict[str, Partition]:
    return {
        fields["PartitionName"]: Partition(
            name=fields["PartitionName"],
            state=fields.get("State", "UP"),
            max_minutes=_minutes(fields.get("MaxTime", "")),
            max_nodes=_number(fields.get("MaxNodes")),
            rules=fields,
        )
        for fields in _records(text, "PartitionName")
    }


def jobs_command(user: str) -> tuple[str, ...]:
    return ("squeue", "--all", "--noheader", "--states=all", f"--user={user}", "-O", _JOB_FIELDS)


def read_jobs(text: str) -> dict[str, Job]:
    """By name. Times are seconds since 1970, as `SLURM_TIME_FORMAT` has them printed."""
    jobs = {}
    for line in text.split("\n"):
        fields = [field.strip() for field in line.split("|")]
        if len(fields) >= 7:
            job_id, state, *times, limit, reason, name = (*fields[:6], fields[-1])
            starts_at, preempted_at = map(_number, times)
            jobs[name] = Job(job_id, state, starts_at, bool(preempted_at), limit, reason)
    return jobs


def history_command(job_id: str) -> tuple[str, ...]:
    fields = "--format=JobID,State,Timelimit,JobName"
    return ("sacct", "--allocations", "--noheader", "--parsable2", f"--jobs={job_id}", fields)


def read_history(text: str, name: str) -> Job | None:
    """Ids come round again, so the name must match too."""
    for line in text.split("\n"):
        fields = line.split("|")
        if fields[3:] == [name]:
            return Job(fields[0], fields[1].partition(" ")[0], time_limit=fields[2])
    return None


def _records(text: str, first_key: str) -> Iterator[dict[str, str]]:
    for line in text.split("\n"):
        if line.startswith(f"{first_key}="):
            fixed, *free = _FREE_TEXT.split(line)
            parts = [*_KEY.split(fixed)[1:], *free]
            values = (value.strip() for value in parts[1::2])
            pairs = list(zip(parts[::2], values, strict=True))
            yield {k: v for k, v in reversed(pairs) if v != "(null)" or k == first_key}


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,12}", text) else None


def _minutes(text: str) -> int | None:
    found = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}):([0-9]{1,9}):[0-9]+", text)
    return (int(found[1] or 0) * 24 + int(found[2])) * 60 + int(found[3]) if found else None
