"""A look at the server and at every place where it runs jobs."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from moorage.backends.executor import Launcher, Unreachable
from moorage.backends.provider import CloudFault, Phase
from moorage.control.control import Control
from moorage.control.state import State
from moorage.model.fleet import Fleet
from moorage.model.hardware import GIB
from moorage.model.units import cards, counted, gigabytes, moment
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView
from moorage.placement.explain_clouds import caveat
from moorage.placement.inventory import Condition, Host

_ANSWER_SECONDS = 15
_SECOND_LOOK_SECONDS = 1
_LITTLE_DISK_BYTES = 5 * GIB
_IN_SETTINGS = "Mend that, or the server's config.yml. After a change there, restart the server."


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "failure"]
    message: str
    remedy: str | None = None


async def check_up(control: Control, project_id: str, *, by_admin: bool) -> list[Finding]:
    """Stray jobs and machines belong to no project, so only a global admin hears of them."""
    await control.refresh_offers(project_id, None)
    state = control.state
    backends = state.inventory.backends_of(project_id)
    fleets = [fleet for fleet in state.fleets_of(project_id) if by_admin or not fleet.built_in]
    findings = list(_of_storage(control, project_id))
    findings += _of_webhook(state, project_id)
    findings += (each for fleet in fleets for each in _of_fleet(fleet, state))
    findings += (each for view in backends.clusters.values() for each in _of_cluster(view))
    if not fleets or (backends.names and not any(fleet.is_elastic for fleet in fleets)):
        lack = f"No fleet uses {' or '.join(backends.names)}." if fleets else "There is no fleet."
        remedy = "Apply a fleet with `nodes: 0..`." if backends.names else "Apply an SSH fleet."
        findings.append(Finding("fleets", "warning", lack, remedy))
    hosts = (host.instance for fleet in fleets for host in state.hosts_of(fleet.id))
    names = {each.id: each.name for each in hosts}
    names |= {view.name: view.name for view in backends.clusters.values()}
    connected = ((names[at], each) for each, at in control.connections.items() if at in names)
    looks = [
        *(_of_cloud(view, control, by_admin) for view in backends.clouds.values()),
        *(_of_strays(place, launcher, state) for place, launcher in connected if by_admin),
    ]
    return findings + [each for found in await asyncio.gather(*looks) for each in found]


def _of_storage(control: Control, project_id: str) -> Iterator[Finding]:
    free_bytes = shutil.disk_usage(control.store.folder).free
    message = f"{gigabytes(free_bytes)} are free for the database and jobs' output."
    if free_bytes < _LITTLE_DISK_BYTES:
        yield Finding("storage", "warning", message, "Free some, as with: moorage delete RUN")
    else:
        yield Finding("storage", "ok", message)
    state, faults = control.state, control.vitals.save_faults
    runs = (run for run in state.runs.values() if run.project_id == project_id)
    attempts = (attempt for run in runs for attempt in state.attempts_of(run))
    for fault in dict.fromkeys(faults[each.id] for each in attempts if each.id in faults):
        yield Finding("storage", "failure", fault, "Mend it. Hosts keep the output meanwhile.")


def _of_webhook(state: State, project_id: str) -> Iterator[Finding]:
    if (webhook := state.webhooks.get(project_id)) is None:
        return
    waiting = f"Waiting: {counted(len(state.outboxes[project_id]), 'notice')}."
    if webhook.fault:
        remedy = "Mend it, or set another URL. Then: moorage webhook test"
        yield Finding("webhook", "failure", f"{webhook.host} {webhook.fault}. {waiting}", remedy)
    else:
        at = webhook.delivered_at
        latest = f"last took a notice at {moment(at)}" if at else "has taken no notice yet"
        yield Finding("webhook", "ok", f"{webhook.host} {latest}. {waiting}")
    if webhook.given_up:
        message = f"It has given up on {counted(webhook.given_up, 'notice')}."
        remedy = "See `moorage event`. To reset the count: moorage webhook set --keep-url"
        yield Finding("webhook", "warning", message, remedy)


def _of_fleet(fleet: Fleet, state: State) -> Iterator[Finding]:
    hosts = [host for host in state.hosts_of(fleet.id) if not host.instance.is_on_cluster]
    subject, ready = f'fleet "{fleet.name}"', [h for h in hosts if h.condition is Condition.READY]
    if ready:
        machines = [host.instance.hardware for host in ready if host.instance.hardware]
        gpus = cards(gpu.model for machine in machines for gpu in machine.gpus) or "no GPU"
        yield Finding(
            subject, "ok", f"{len(ready)} of {counted(len(hosts), 'host')} ready, with {gpus}."
        )
    if fleet.supply.trouble:
        yield Finding(subject, "failure", fleet.supply.trouble, "Allow it more regions or types.")
    for host in hosts:
        yield from _of_host(host, fleet)


def _of_host(host: Host, fleet: Fleet) -> Iterator[Finding]:
    instance, hardware = host.instance, host.instance.hardware
    name, which = instance.name, f"{fleet.name} -i {instance.num}"
    if instance.rental and instance.rental.fault:
        yield Finding(name, "failure", instance.rental.fault, "The server keeps asking the cloud.")
    elif host.condition is Condition.UNREACHABLE:
        remedy = f"Mend it, or remove it: moorage fleet delete {which}"
        yield Finding(name, "failure", instance.fault or "", remedy)
    elif host.defect:
        yield Finding(
            name, "failure", host.defect, "It takes jobs again by itself once it is mended."
        )
    elif host.condition is Condition.DRAINED:
        yield Finding(
            name, "warning", "It is drained.", f"To use it again: moorage fleet resume {which}"
        )
    elif hardware and hardware.gpu_fault:
        yield Finding(name, "warning", hardware.gpu_fault, "Mend its GPU driver.")
    elif hardware and hardware.engine_fault:
        message = f"It can't run containers: {hardware.engine_fault.rstrip('.')}."
        yield Finding(name, "warning", message, "Only runs with `image` need Docker or Podman.")
    if instance.lost_attempts:
        message = f"{counted(len(instance.lost_attempts), 'lost job')} may still be running there."
        yield Finding(name, "warning", message, "They are killed when it is reached again.")


def _of_cluster(view: ClusterView) -> Iterator[Finding]:
    if view.fault or not view.is_known:
        yield Finding(view.name, "failure", view.fault or "It has not answered yet.", _IN_SETTINGS)
        return
    usable = [node.shape for node in view.nodes.values() if not node.obstacle]
    gpus = cards(each.gpu.model for each in usable if each.gpu for _ in range(each.capacity.gpus))
    summary = (
        f"{len(usable)} of {counted(len(view.nodes), 'node')} usable, with {gpus or 'no GPU'}."
    )
    yield Finding(view.name, "ok", summary)
    for obstacle, count in Counter(
        node.obstacle for node in view.nodes.values() if node.obstacle
    ).items():
        message = f"{counted(count, 'node')} can't be used: each {obstacle}."
        yield Finding(
            view.name, "warning", message, "If that is not meant, tell the cluster's admin."
        )
    if view.limitation:
        yield Finding(
            view.name,
            "warning",
            view.limitation,
            "Check the server's config.yml, or ask the cluster's admin.",
        )
    if cause := view.lacking.get("image"):
        remedy = "Give its fleet `runtime: process`, and leave out `image`."
        yield Finding(view.name, "warning", f"It can't run containers: {cause}.", remedy)


async def _of_cloud(view: CloudView, control: Control, by_admin: bool) -> list[Finding]:
    name, provider = view.backend, control.providers[view]
    if view.catalog is None or view.fault:
        return [Finding(name, "failure", view.fault or "It has not answered yet.", _IN_SETTINGS)]
    regions = view.catalog.zones
    findings = [
        Finding(name, "ok", f"{len(view.offers):,} offers in {counted(len(regions), 'region')}.")
    ]
    if note := caveat(view, control.writer.clock.now()):
        findings.append(Finding(name, "warning", note.removeprefix(f"{name}: "), _IN_SETTINGS))
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            listings = await asyncio.gather(*map(provider.list_machines, regions))
    except (CloudFault, TimeoutError) as fault:
        return [
            *findings,
            Finding(name, "failure", str(fault) or "It did not answer.", _IN_SETTINGS),
        ]
    alive = (each for listing in listings for each in listing if each.phase is Phase.ALIVE)
    strays = [machine.id for machine in alive if machine.token not in control.state.rentals]
    if strays and by_admin:
        message = f"No instance accounts for {', '.join(strays)}."
        findings.append(Finding(name, "warning", message, "They are terminated within 10 minutes."))
    return findings


async def _of_strays(place: str, launcher: Launcher, state: State) -> list[Finding]:
    async def unaccounted() -> frozenset[str]:
        return frozenset(
            each for each in await launcher.list_attempts() if each not in state.attempts
        )

    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            # One that has just ended is still there for a moment.
            if strays := await unaccounted():
                await asyncio.sleep(_SECOND_LOOK_SECONDS)
                strays &= await unaccounted()
    except (Unreachable, TimeoutError) as fault:
        message = str(fault) or f"It is connected, but did not answer in {_ANSWER_SECONDS}s."
        return [Finding(place, "failure", message, "See whether it is overloaded.")]
    message = f"It has {counted(len(strays), 'job')} of ours that no run accounts for."
    remedy = "Restart the server, which ends them: moorage server stop"
    return [Finding(place, "warning", message, remedy)] if strays else []
