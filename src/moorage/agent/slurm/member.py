"""What a batch job runs on each of its nodes: the supervisor of that node's attempt."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import socket
import traceback
from typing import Any

from .. import processes
from ..addresses import list_addresses
from ..failures import SetupFailed
from ..ports import PortClaim
from ..preparation import Job
from ..spool import StateFolder
from ..supervisor import Supervisor, watch_child_signals
from .containers import ContainerCommand
from .courier import Courier, Report
from .door import Door
from .folders import Allocation, SharedSpool, read_json
from .process import ProcessCommand

_SLURMS_PREFIXES = ("SLURM_", "SLURMD_")
# A job's own `srun` would take these of our step for options, and bind to this node's CPUs on all.
_OUR_STEPS_PREFIXES = ("SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_MPI_TYPE")
_GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
)


def run_member(state: StateFolder, allocation_id: str) -> None:
    """Stay beside the supervisor: other nodes keep the job alive, so Slurm would miss its death."""
    spool = Allocation(state, allocation_id).spool_of(os.environ.get("SLURM_PROCID", "0"))
    if not spool.launch.exists():  # It was stopped while the others waited.
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    supervisor = os.fork()
    if not supervisor:
        try:
            _supervise(state, spool)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.waitpid(supervisor, 0)
    if spool.path.exists() and all(fact["kind"] != "ended" for fact in spool.read_report()[1]):
        processes.kill_marked(spool.mark)
        Report(spool).add_ending("lost")


def _supervise(state: StateFolder, spool: SharedSpool) -> None:
    seat, report = read_json(spool.seat), Report(spool)
    node = os.environ["SLURMD_NODENAME"]
    address = _find_address(node)
    door = Door(address, seat["password"], seat["countersign"])
    report.add({"kind": "bound", "node": node, "address": address, "door": door.port})
    stored = read_json(spool.launch)
    if not stored or any(order["order"] == "stop" for order in spool.read_orders()):
        report.add_ending("stopped")
        return
    job = _take_job(state, spool, *stored)
    try:
        port_claim = PortClaim(job.launch)
    except SetupFailed as failure:
        report.add_ending(failure.ending, str(failure))
        return
    listening = job.launch["listening"]
    given_port = {}
    if listening and listening["may_differ"]:
        given_port["PORT"] = str(port_claim.port or listening["port"])
    processes.adopt_descendants(spool.mark)
    child_signals = watch_child_signals()
    engine = seat["request"]["engine"] if job.launch["container"] else None
    courier = Courier(spool, report)
    signal.signal(signal.SIGTERM, lambda number, frame: courier.note_signal())
    command = (
        ContainerCommand(job, given_port, engine) if engine else ProcessCommand(job, given_port)
    )
    _allow_more_files()
    courier.start()
    door.start(courier.ask_for_session)
    Supervisor(job, courier, courier, port_claim, command, child_signals).run()


def _take_job(state: StateFolder, spool: SharedSpool, launch: Any, uploads: list[str]) -> Job:
    spool.launch.unlink(missing_ok=True)
    return Job(
        attempt_id=spool.attempt_id,
        launch=launch,
        uploads={name: (spool.path / name).open("rb") for name in uploads},
        spool=spool,
        folder=state.jobs / spool.attempt_id,
        disks_folder=state.disks / spool.attempt_id,
        uv="uv",
        host_environment=dict(os.environ),
        allotment={
            name: value
            for name, value in os.environ.items()
            if (name.startswith(_SLURMS_PREFIXES) or name in _GPU_VARIABLES)
            and not name.startswith(_OUR_STEPS_PREFIXES)
        },
    )


def _find_address(node: str) -> str:
    """The one that its name stands for, unless that is a loopback, as on Debian."""
    ours = list_addresses()
    for name in (node, socket.gethostname()):
        with contextlib.suppress(OSError):
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            for _, _, _, _, (address, *_) in sorted(found):  # IPv4 comes first.
                if address in ours:
                    return str(address)
    return ours[0] if ours else "127.0.0.1"


def _allow_more_files() -> None:
    """Each connection through the door takes two. The job keeps the limit that Slurm gave it."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
