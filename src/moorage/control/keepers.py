"""Looking after each service while it lasts: its replicas' probes, and its scale."""

import asyncio
from contextlib import suppress
from datetime import datetime

from moorage.control import services
from moorage.control.control import Control
from moorage.control.probes import Ask, Prober
from moorage.control.tasks import tend_each
from moorage.control.traffic import demand_topic
from moorage.control.writer import NEW_SERVICE
from moorage.model.attempt import AttemptStatus
from moorage.model.replicas import bounds_of, groups_of, may_sleep, service_of
from moorage.model.run import Run
from moorage.model.serving import Scale
from moorage.store.errors import StoreError

_DEFAULT_WINDOW_SECONDS = 60
_REVIEW_SECONDS = 5


async def keep_services(control: Control, ask: Ask) -> None:
    async def keep(run_id: str) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_probe_replicas(run_id, control, ask))
            await _Scaler(run_id, control).run()
        control.traffic.forget(run_id)

    with control.writer.bell.listen(NEW_SERVICE) as arrivals:
        await tend_each(arrivals, lambda: control.state.services, keep)


async def _probe_replicas(run_id: str, control: Control, ask: Ask) -> None:
    def running() -> list[str] | None:
        if (run := control.state.runs.get(run_id)) is None:
            return None
        return [a.id for a in control.state.attempts_of(run) if a.status is AttemptStatus.RUNNING]

    with control.writer.bell.listen(run_id) as changes:
        await tend_each(changes, running, lambda each: Prober(each, control, ask).run())


class _Scaler:
    def __init__(self, run_id: str, control: Control) -> None:
        self._run_id = run_id
        self._control = control
        self._load = control.traffic.load_of(run_id)
        self._time = asyncio.get_running_loop().time
        self._watching_since = self._time()

    async def run(self) -> None:
        writer = self._control.writer
        with writer.bell.listen(self._run_id, demand_topic(self._run_id)) as changes:
            while run := writer.state.runs.get(self._run_id):
                scales, is_at_rest = self._review(run, writer.clock.now())
                if scales != run.service.scales and run.reason is None:
                    with suppress(StoreError):
                        await writer.write(services.rescale, run.id, run.service.scales, scales)
                await changes.wait(None if is_at_rest else _REVIEW_SECONDS)

    def _review(self, run: Run, now: datetime) -> tuple[tuple[Scale, ...], bool]:
        """Also says whether only a request or an update could change the answer."""
        service, scales, is_at_rest = service_of(run.spec), [], not self._load.open
        is_needed = self._load.open > 0 and may_sleep(service)
        for scale, group in zip(run.service.scales, groups_of(service).values(), strict=True):
            wanted = scale
            if group.scaling:
                window = group.scaling.window or _DEFAULT_WINDOW_SECONDS
                rps = self._load.rps(window, self._time())
                wanted = scale.under_load(group, rps, is_needed=is_needed, now=now)
                # A server that has just started knows nothing of the requests before that.
                if (
                    wanted.replicas < scale.replicas
                    and self._time() - self._watching_since < window
                ):
                    wanted = scale
                is_at_rest &= not rps and scale.replicas == bounds_of(group)[0]
            scales.append(wanted)
        return tuple(scales), is_at_rest
