"""The control layer at work."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from moorage.backends.provider import Provider
from moorage.control import lifecycle
from moorage.control.cloud_links import CloudLink
from moorage.control.cluster_links import ClusterLink, ConnectCluster
from moorage.control.control import Control
from moorage.control.deliveries import Post, keep_webhooks
from moorage.control.disks import keep_disks
from moorage.control.inactivity import keep_dev_environments
from moorage.control.keepers import keep_services
from moorage.control.links import Connect, keep_links
from moorage.control.probes import Ask
from moorage.control.renter import look_after_without_cloud
from moorage.control.state import State
from moorage.control.tasks import despite_outages
from moorage.control.writer import BACKENDS
from moorage.model.attempt import AttemptReason
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView

_FIRST_CONTACT_SECONDS = 3
_HOSTS_AWAITED = 32


async def run_control(
    control: Control,
    connect: Connect,
    clusters: Mapping[ClusterView, ConnectCluster],
    ask: Ask,
    providers: Mapping[CloudView, Provider],
    post: Post,
) -> None:
    """Commit, schedule and drive attempts, until cancelled. Jobs go on after that."""
    views = control.state.inventory.clusters
    views.update({view.region: view for view in clusters})
    control.providers.update(providers)
    control.state.inventory.clouds.extend(providers)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(control.writer.run())
        tasks.create_task(keep_links(control, connect))
        tasks.create_task(keep_services(control, ask))
        tasks.create_task(keep_dev_environments(control))
        tasks.create_task(keep_webhooks(control, post))
        for cloud in providers:
            tasks.create_task(CloudLink(cloud, control).run())
            tasks.create_task(keep_disks(cloud, control))
        for instance in control.state.rentals.values():
            if control.state.cloud_of(instance) is None:
                tasks.create_task(look_after_without_cloud(instance.id, control))
        for view, connect_cluster in clusters.items():
            tasks.create_task(ClusterLink(view, connect_cluster, control).run())
        for attempt in control.state.attempts_on_clusters():
            # One that was taken out of the settings by mistake can be put back with no harm done.
            if attempt.seat and attempt.seat.listing.region not in views:
                tasks.create_task(_give_up_once_stopped(control, attempt.id))


async def first_contact(control: Control) -> None:
    """The first plan should see the hosts that answer at once, and not wait for them."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_CONTACT_SECONDS):
            with control.writer.bell.listen(BACKENDS) as changes:
                while not all(
                    c.is_known or c.fault for c in control.state.inventory.clusters.values()
                ):
                    await changes.wait()
            hosts = _unheard_hosts(control.state)
            with control.writer.bell.listen(*hosts) as changes:
                while len(_unheard_hosts(control.state)) > max(len(hosts) - _HOSTS_AWAITED, 0):
                    await changes.wait()


def _unheard_hosts(state: State) -> list[str]:
    unheard = (each for each in state.instances.values() if each.awaits_contact)
    return [each.id for each in unheard if not (each.is_on_cluster or each.is_booting)]


async def _give_up_once_stopped(control: Control, attempt_id: str) -> None:
    with control.writer.bell.listen(attempt_id) as changes:
        while (attempt := control.state.attempts.get(attempt_id)) and not attempt.reason:
            await changes.wait()
    loss = (attempt_id, AttemptReason.UNREACHABLE, "")
    await despite_outages(lambda: control.writer.write(lifecycle.attempt_lost, *loss))
