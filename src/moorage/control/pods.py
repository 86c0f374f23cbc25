"""Instances on a cluster: each is one attempt's, and has no node until the cluster gives it one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from moorage.control.events import record
from moorage.control.progress import save
from moorage.control.transaction import Transaction
from moorage.control.usage import settle_usage
from moorage.model.attempt import Attempt, Seat
from moorage.model.cluster import NodeGpu, NodeShape, share_of
from moorage.model.fleet import Allocation, Fleet, Instance, InstanceStatus
from moorage.model.hardware import Gpu, GpuModel, Hardware
from moorage.model.job import kinds_of
from moorage.model.run import Run
from moorage.placement.outcomes import Order


def seat_in_cluster(
    tx: Transaction, attempts: Sequence[Attempt], fleet: Fleet, order: Order
) -> None:
    free_nums = tx.state.inventory.pool(fleet.id).free_nums()
    gang_id = attempts[0].id if len(attempts) > 1 and attempts[0].group is None else None
    run = tx.state.runs[attempts[0].run_id]
    has_image = {job.group: job.configuration.has_image for job in kinds_of(run.spec)}
    patience = order.demands[0].patience_seconds or _patience_of(run, fleet, tx.clock.now())
    for job, (attempt, demand, num) in enumerate(
        zip(attempts, order.demands, free_nums, strict=False)
    ):
        name, listing = f"{fleet.name}-{num}", order.survey.listing
        instance = tx.add(
            Instance(tx.clock.new_id(), fleet.id, num, name, listing, "", 1, tx.clock.now())
        )
        seat = Seat(
            instance_id=instance.id,
            instance_name=name,
            hostname="",
            listing=listing,
            share=share_of(NodeShape(demand.arch or "x86", demand.least), demand.least),
            in_container=has_image[attempt.group] or not fleet.runs_processes,
            internal_ip=None,
            taken_at=tx.clock.now(),
            demand=replace(demand, gang_id=gang_id, patience_seconds=patience),
            seemed_to_fit=order.survey.seems_to_fit,
            likely_node=berth.node if (berth := order.berth(job)) else None,
        )
        tx.replace(attempt, attempt.placed(seat))
        tx.add(Allocation(instance.id, 0, attempt.id))
        record(tx, attempt, f"Submitted to {order.survey.cluster.name}")


def _patience_of(run: Run, fleet: Fleet, now: datetime) -> int | None:
    """It stays in the cluster's queue for as long as it would have waited in ours."""
    deadline = run.gives_up_at
    if fleet.has_queue and not (run.retry and run.retry.duration_is_stated):
        deadline = None
    return max(math.ceil((deadline - now).total_seconds()), 1) if deadline else None


def bind(tx: Transaction, attempt_id: str, node_name: str) -> None:
    """From here on every listing shows the node that it really has, with that node's GPU."""
    attempt = tx.state.attempts.get(attempt_id)
    seat = attempt.seat if attempt and not attempt.is_finished else None
    if not attempt or not seat or not seat.demand or seat.is_bound:
        return
    demand, instance = seat.demand, tx.state.instances[seat.instance_id]
    if seat.gpu_count:
        settle_usage(tx, instance.fleet_id, tx.state.runs[attempt.run_id].user_id)
    node = tx.state.inventory.clusters[seat.listing.region].nodes.get(node_name)
    unseen = NodeGpu(GpuModel(demand.gpu_vendor, "GPU", 0), selector=None)
    shape = node.shape if node else NodeShape(seat.share.arch, demand.least, unseen)
    share, listing = share_of(shape, demand.least), replace(seat.listing, instance_type=node_name)
    bound = replace(seat, listing=listing, hostname=node_name, share=share)
    message = attempt.message if attempt.reason else None
    tx.replace(attempt, replace(attempt, seat=bound, message=message))

    gpus = tuple(Gpu(str(index), model) for index, model in enumerate(share.gpus))
    hardware = Hardware(share.arch, share.cpus, share.memory_bytes, share.disk_bytes, gpus)
    status = InstanceStatus.READY if instance.awaits_contact else instance.status
    tx.replace(
        instance,
        replace(instance, listing=listing, hostname=node_name, hardware=hardware, status=status),
    )
    record(tx, attempt, f"Bound to {node_name}")
    save(tx, tx.state.runs[attempt.run_id])


def ask_again(tx: Transaction, run_id: str, place: str) -> None:
    """Cut short the pause after a refusal."""
    if run := tx.state.runs.get(run_id):
        tx.replace(run, replace(run, refusals=tuple(r for r in run.refusals if r.place != place)))
