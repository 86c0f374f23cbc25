"""Regular looks at an instance that is connected: its hardware, and what its jobs use."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from moorage.backends.executor import Executor, GpuUsage, Measurement
from moorage.control import instances, lifecycle
from moorage.control.control import Control
from moorage.control.samples import SAMPLE_SECONDS, idle_gpu
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus
from moorage.model.fitness import defect
from moorage.model.hardware import Hardware
from moorage.model.units import span
from moorage.store.errors import StoreError

_CLOSE_WATCH_SECONDS = 10
_LOOSE_WATCH_SECONDS = 60
_UNKNOWN = GpuUsage(None, None)


async def watch_hardware(instance_id: str, executor: Executor, control: Control) -> None:
    state = control.state
    while instance := state.instances.get(instance_id):
        has_gpus = instance.hardware and instance.hardware.gpus
        is_delicate = has_gpus or defect(instance, state.fleets[instance.fleet_id])
        await asyncio.sleep(_CLOSE_WATCH_SECONDS if is_delicate else _LOOSE_WATCH_SECONDS)
        await _note_hardware(instance_id, await executor.describe(), control)


async def _note_hardware(instance_id: str, hardware: Hardware, control: Control) -> None:
    instance = control.state.instances.get(instance_id)
    if instance is None or (hardware == instance.hardware and not instance.diminished):
        return
    is_busy = bool(control.state.allocations_on(instance_id))
    if instance.described(hardware, is_busy=is_busy) != instance:
        # The next look reports it again. To fail would close the connection that jobs use.
        with suppress(StoreError):
            await control.writer.write(instances.described, instance_id, hardware)


async def watch_usage(instance_id: str, executor: Executor, control: Control) -> None:
    state = control.state
    with control.writer.bell.listen(instance_id) as changes:
        while True:
            if not state.allocations_on(instance_id):
                await changes.wait()
                continue
            await asyncio.sleep(SAMPLE_SECONDS)
            if any(attempt.started_at for attempt in state.attempts_on(instance_id)):
                await _note_usage(instance_id, await executor.measure(), control)


async def _note_usage(instance_id: str, measurement: Measurement, control: Control) -> None:
    verdicts = {
        attempt.id: _take_sample(attempt, measurement, control)
        for attempt in control.state.attempts_on(instance_id)
    }
    for attempt_id, message in verdicts.items():
        if message:
            stop = (attempt_id, AttemptReason.IDLE_GPU, message)
            with suppress(StoreError):
                await control.writer.write(lifecycle.stop_attempt, *stop)


def _take_sample(attempt: Attempt, measurement: Measurement, control: Control) -> str | None:
    """Returns why the attempt should be stopped, if it should."""
    usage = measurement.attempts.get(attempt.id)
    if usage is None or attempt.started_at is None:
        return None
    gpus = [measurement.gpus.get(gpu.id, _UNKNOWN) for gpu in control.state.gpus_of(attempt)]
    series = control.vitals.series_of(attempt.id, attempt.started_at, len(gpus))
    series.add(control.writer.clock.now(), usage, gpus)

    policy = control.state.runs[attempt.run_id].spec.configuration.utilization_policy
    if policy is None or attempt.status is not AttemptStatus.RUNNING:
        series.shorten(control.vitals.bytes_for_each_series)
        return None
    if (index := idle_gpu(series.newest_first(), policy)) is None:
        return None
    window = span(timedelta(seconds=policy.time_window))
    return f"GPU {index} stayed below {policy.min_gpu_utilization}% for {window}."
