"""Keeping a connection to every instance, and a driver on every attempt."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

from moorage.backends.executor import Executor, HostKeyChanged, SshLogin, Unreachable
from moorage.control import instances, lifecycle
from moorage.control.control import Control
from moorage.control.driver import Driver, end_stray, raise_when_broken
from moorage.control.monitor import watch_hardware, watch_usage
from moorage.control.tasks import apart, first_error, log_fault, tend_each
from moorage.control.writer import NEW_INSTANCE
from moorage.model.fleet import Instance
from moorage.model.hardware import Hardware
from moorage.model.units import duration
from moorage.placement.inventory import Condition
from moorage.store.errors import StoreError

Connect = Callable[[Sequence[SshLogin]], AbstractAsyncContextManager[Executor]]
"""Given no login, it connects to the server's own machine."""

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10
_BOOT_PAUSE_SECONDS = 2
_CONNECTS_AT_ONCE = 32
# By default, sshd drops some logins once 10 are under way.
_CONNECTS_THROUGH_A_JUMP_HOST = 4
_LARGE_FLEET = 10


async def keep_links(control: Control, connect: Connect) -> None:
    dialer, instances = _Dialer(connect), control.state.instances.values()
    with control.writer.bell.listen(NEW_INSTANCE) as arrivals:
        await tend_each(
            arrivals,
            lambda: (each.id for each in instances if _is_host(each)),
            lambda instance_id: Link(instance_id, control, dialer).run(),
        )


def _is_host(instance: Instance) -> bool:
    """One that can be connected to."""
    if instance.rental:
        return bool(instance.route) and not instance.is_being_returned
    return not instance.is_on_cluster


class _Dialer:
    """Bounds the connections that are being opened at once."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._lines: dict[tuple[bool, str | None], asyncio.Semaphore] = {}

    @asynccontextmanager
    async def dial(self, route: Sequence[SshLogin], *, is_busy: bool) -> AsyncIterator[Executor]:
        # Hosts with jobs have a line of their own, so that idle ones never hold them up.
        jump_host = route[0].hostname if len(route) > 1 else None
        width = _CONNECTS_THROUGH_A_JUMP_HOST if jump_host else _CONNECTS_AT_ONCE
        line = self._lines.setdefault((is_busy, jump_host), asyncio.Semaphore(width))
        async with AsyncExitStack() as connection:
            async with line:
                executor = await connection.enter_async_context(self._connect(route))
            yield executor


class _StartOver(Exception):
    """A user changed the instance's login, or wants it tried again."""


class Link:
    def __init__(self, instance_id: str, control: Control, dialer: _Dialer) -> None:
        self._id = instance_id
        self._control = control
        self._state = control.state
        self._write = control.writer.write
        self._dialer = dialer
        self._pause_seconds = _FIRST_PAUSE_SECONDS
        self._down_since: float | None = None

    async def run(self) -> None:
        """Connect again and again, for as long as the instance exists."""
        while (instance := self._state.instances.get(self._id)) and _is_host(instance):
            try:
                await self._connect_and_serve(instance)
            except Exception as error:
                log_fault(logger, f"The link to {instance.name} failed", error)
                await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
            await self._pause()

    async def _connect_and_serve(self, instance: Instance) -> None:
        is_busy = bool(self._state.allocations_on(self._id))
        failure = None
        try:
            async with self._dialer.dial(self._logins(instance), is_busy=is_busy) as executor:
                await self._take_over(instance, executor)
                # Taking over has pinned its keys.
                instance = self._state.instances.get(self._id, instance)
                await apart(self._serve(executor))
        except* _StartOver:
            pass
        except* Unreachable as errors:
            failure = first_error(errors)
        if failure:
            await self._report_down(instance, failure)

    def _logins(self, instance: Instance) -> list[SshLogin]:
        try:
            keys = [self._control.store.vault.open(hop.sealed_key) for hop in instance.route]
        except StoreError as error:
            raise Unreachable(f"Its SSH key is lost: {error}. Apply the fleet again.") from None
        return [
            SshLogin(hop.hostname, hop.port, hop.user, key, hop.host_key)
            for hop, key in zip(instance.route, keys, strict=True)
        ]

    async def _take_over(self, instance: Instance, executor: Executor) -> None:
        """End whatever no row accounts for, before the instance's blocks are offered again."""
        hardware = await executor.describe()
        if instance.is_booting and (lack := self._still_lacking(instance, hardware)):
            raise Unreachable(lack)
        # A rented machine's host key proves which one it is.
        if instance.route and not instance.rental and instance.fingerprint != hardware.fingerprint:
            owner = await self._write(instances.claim_machine, instance, hardware.fingerprint)
            if owner:
                raise Unreachable(
                    f"{instance.hostname} is the same machine as {owner}."
                    " A machine can be in one fleet, once: remove one of them."
                )
        found = await executor.list_attempts()
        current = self._state.instances.get(self._id)
        if current is None or current.route != instance.route:
            raise _StartOver
        # A lost attempt that isn't there is stopped too, in case its start is still on its way.
        found |= set(current.lost_attempts)
        for stray in sorted(found - {attempt.id for attempt in self._state.attempts_on(self._id)}):
            await self._control.store.database.confirm_lead()
            await end_stray(executor, stray)
        await self._write(instances.reached, instance, hardware, executor.host_keys)
        self._pause_seconds, self._down_since = _FIRST_PAUSE_SECONDS, None

    def _still_lacking(self, instance: Instance, hardware: Hardware) -> str | None:
        sold = instance.hardware.gpus if instance.hardware else ()
        if len(hardware.gpus) < len(sold):
            return hardware.gpu_fault or f"It shows {len(hardware.gpus)} of its {len(sold)} GPUs."
        if hardware.engine_fault and not self._state.fleets[instance.fleet_id].runs_processes:
            return f"It can't run containers: {hardware.engine_fault}"
        return None

    async def _serve(self, executor: Executor) -> None:
        def attempt_ids() -> list[str] | None:
            if (instance := self._state.instances.get(self._id)) and instance.awaits_contact:
                raise _StartOver
            if instance is None or not _is_host(instance):
                return None
            return [each.id for each in self._state.attempts_on(self._id)]

        async with asyncio.TaskGroup() as tasks:
            watchers = [
                tasks.create_task(raise_when_broken(executor, self._id, self._control)),
                tasks.create_task(watch_hardware(self._id, executor, self._control)),
                tasks.create_task(watch_usage(self._id, executor, self._control)),
            ]
            with self._control.writer.bell.listen(self._id) as changes:
                await tend_each(
                    changes, attempt_ids, lambda each: Driver(each, executor, self._control).run()
                )
            for watcher in watchers:
                watcher.cancel()

    async def _report_down(self, tried: Instance, error: BaseException) -> None:
        now, fault = asyncio.get_running_loop().time(), str(error)
        self._down_since = now if self._down_since is None else self._down_since
        if not (instance := self._state.instances.get(self._id)) or not _is_host(instance):
            return
        if isinstance(error, HostKeyChanged) and instance.is_booting:
            # Its sshd starts before its first boot script does.
            fault = "It has yet to install the host key that it was given."
        elif isinstance(error, HostKeyChanged) and not instance.rental:
            trust = f"moorage fleet trust {self._state.fleets[tried.fleet_id].name} -i {tried.num}"
            fault += f" If you expected that, accept the new key: {trust}"
        if instance.fault != fault:
            await self._write(instances.not_reached, tried, fault)

        attempts = self._state.attempts_on(self._id)
        if instance.is_booting:
            self._pause_seconds = min(self._pause_seconds, _BOOT_PAUSE_SECONDS)
        if instance.is_booting or not (attempts or instance.rental):
            return
        grace = self._control.policy.host_grace_period
        is_wanted = any(attempt.reason is None for attempt in attempts)
        if is_wanted and self._most_of_its_fleet_is_down(instance):
            self._down_since = now
        elif now - self._down_since >= grace:
            message = f"{instance.name} was unreachable for {duration(grace)}. {error}"
            await self._write(lifecycle.host_lost, self._id, message)

    def _most_of_its_fleet_is_down(self, instance: Instance) -> bool:
        """Then the fault is more likely on our side, and the jobs are well."""
        pool = self._state.inventory.pool(instance.fleet_id)
        return _LARGE_FLEET <= pool.count() < 2 * pool.count(Condition.UNREACHABLE)

    async def _pause(self) -> None:
        """Back off, unless a user asks for another try."""
        with self._control.writer.bell.listen(self._id) as changes, suppress(TimeoutError):
            async with asyncio.timeout(self._pause_seconds):
                while (now := self._state.instances.get(self._id)) and not now.awaits_contact:
                    await changes.wait()
        self._pause_seconds = min(self._pause_seconds * 2, _LONGEST_PAUSE_SECONDS)
