"""A server from start to finish."""

import asyncio
import contextlib
import json
import logging
import os
import resource
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

import uvloop

from moorage.control.bootstrap import bootstrap
from moorage.control.clock import Clock
from moorage.control.control import Control
from moorage.control.main import first_contact
from moorage.control.policy import Policy
from moorage.control.projects import create_missing
from moorage.control.retention import keep_storage
from moorage.control.tasks import first_error
from moorage.control.users import ADMIN
from moorage.server import garbage
from moorage.server.api.context import CLOSING, Activity
from moorage.server.api.gate import token_owner
from moorage.server.backends.settings import Projects
from moorage.server.backends.wiring import ConnectHost, connect_host, run_backends
from moorage.server.doors import Doors, open_doors
from moorage.server.errors import StartupError
from moorage.server.http import url_of
from moorage.server.proxy.pool import Pool
from moorage.server.proxy.probe import ask
from moorage.server.settings import Settings, read_settings_file
from moorage.server.standby import take_over
from moorage.store.errors import AnotherLeads, LeadLost, StoreError
from moorage.store.files import write_durably
from moorage.store.space import Space
from moorage.store.store import Store
from moorage.wire.home import Address, Home

logger = logging.getLogger(__name__)

_OPEN_FILES = 65536


class Whereabouts(NamedTuple):
    url: str
    console_url: str
    ssh_port: int


def serve(
    settings: Settings,
    on_ready: Callable[[Whereabouts], None] = lambda _: None,
    on_standby: Callable[[str], None] = lambda url: None,
    connect: ConnectHost = connect_host,
) -> None:
    """Serve until SIGINT or SIGTERM. Running jobs go on after that."""
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    _allow_more_files()
    garbage.collect_only_the_young()
    home = settings.home
    failure = None
    try:
        home.create()
        Space(home.data).release_reserve()
        with _only_server(home), open_doors(settings) as doors:
            uvloop.run(_start(settings, doors, connect, on_ready, on_standby))
    except* LeadLost as errors:
        failure = f"This server has stopped: {first_error(errors)}. Jobs go on."
    except* (OSError, StoreError) as errors:
        failure = failure or f"The server cannot use its data: {first_error(errors)}."
    if failure:
        raise StartupError(failure)


def _allow_more_files() -> None:
    """A proxied request takes two or more, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def _only_server(home: Home) -> Iterator[None]:
    with home.server_lock.open("ab") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TLOCK, 0)
        except (BlockingIOError, PermissionError):
            raise StartupError(
                f"A server is already using {home.path}. End it with: moorage server stop"
            ) from None
        home.address.unlink(missing_ok=True)
        yield


async def _start(
    settings: Settings,
    doors: Doors,
    connect: ConnectHost,
    on_ready: Callable[[Whereabouts], None],
    on_standby: Callable[[str], None],
) -> None:
    home, closing = settings.home, asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, closing.set)
    file = read_settings_file(home.server_settings)
    if settings.tls:
        write_durably(home.certificate, settings.tls.certificate)
    open_store = partial(Store, home.data, settings.database_url)
    try:
        store: Store | None = open_store()
    except AnotherLeads:
        url = url_of(doors.api, settings.tls)
        _publish(Address(url, os.getpid(), False, is_standby=True), home)
        on_standby(url)
        store = await take_over(open_store, doors.api, closing, settings.tls)
    if store:
        with contextlib.closing(store):
            async with asyncio.TaskGroup() as tasks:
                lead = tasks.create_task(store.database.keep_lead())
                await _run(settings, *file, store, doors, connect, closing, on_ready)
                lead.cancel()


def _publish(address: Address, home: Home) -> None:
    write_durably(home.address, json.dumps(address._asdict()).encode())


async def _run(
    settings: Settings,
    policy: Policy,
    projects: Projects,
    store: Store,
    doors: Doors,
    connect: ConnectHost,
    closing: asyncio.Event,
    on_ready: Callable[[Whereabouts], None],
) -> None:
    home, activity = settings.home, Activity()
    with garbage.lasting():
        control = await Control.load(store, Clock(), policy)
    pool = Pool(control.traffic.connect)

    async with asyncio.TaskGroup() as tasks:
        backends = run_backends(control, projects, home, partial(ask, pool), connect)
        background = [tasks.create_task(backends)]
        hostname = socket.gethostname() if settings.has_local_fleet else None
        token = settings.token or _kept_token(home)
        await control.writer.write(bootstrap, token, local_hostname=hostname)
        # One that has been rotated must not displace its successor.
        is_valid = (owner := token_owner(token, control.state)) and owner.name == ADMIN
        if not home.token.exists() or (is_valid and home.token.read_text() != token):
            write_durably(home.token, token.encode())
        await control.writer.write(create_missing, projects)
        await first_contact(control)
        background.append(tasks.create_task(keep_storage(control)))
        background.append(tasks.create_task(garbage.collect_all_when_doubled()))
        serving = doors.serve(control, pool, activity, closing, settings.tls)
        tasks.create_task(serving).add_done_callback(
            lambda _: [task.cancel() for task in background]
        )
        if settings.idle_exit_seconds is not None:
            watch = _close_when_idle(control, activity, closing, settings.idle_exit_seconds)
            background.append(tasks.create_task(watch))

        url = url_of(doors.api, settings.tls)
        _publish(Address(url, os.getpid(), settings.idle_exit_seconds is not None), home)
        console_url = policy.console_url or url_of(doors.console, settings.tls)
        on_ready(Whereabouts(url, console_url, doors.ssh.getsockname()[1]))
        await closing.wait()
        logger.info("Stopping. Running jobs go on.")
        home.address.unlink(missing_ok=True)
        activity.is_closing = True
        control.writer.bell.ring(CLOSING)
    pool.close()


def _kept_token(home: Home) -> str:
    token = home.token.read_text().strip() if home.token.exists() else None
    if not token:
        token = secrets.token_urlsafe(32)
        write_durably(home.token, token.encode())
    return token


async def _close_when_idle(
    control: Control, activity: Activity, closing: asyncio.Event, idle_seconds: float
) -> None:
    # An idle instance in a cloud goes on costing until a server terminates it.
    state = control.state
    while (
        (left := activity.last_request_at + idle_seconds - monotonic()) > 0
        or state.runs
        or state.rentals
        or any(state.outboxes.values())
    ):
        await asyncio.sleep(left if left > 0 else idle_seconds)
    closing.set()
