"""From the settings to what control connects with. A backend's code loads only if it is used."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from moorage.backends.aws.settings import AwsSettings
from moorage.backends.cluster import Cluster
from moorage.backends.executor import Executor, SshLogin
from moorage.backends.hosts.local import connect_local
from moorage.backends.provider import Provider
from moorage.backends.slurm.settings import SlurmSettings
from moorage.control.cluster_links import ConnectCluster
from moorage.control.control import Control
from moorage.control.main import run_control
from moorage.control.probes import Ask
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView
from moorage.server.backends.clusters import ClusterEntry
from moorage.server.backends.settings import Projects
from moorage.server.webhooks.posting import post
from moorage.store.store import Store
from moorage.wire.home import Home

ConnectHost = Callable[[Home, Store, Sequence[SshLogin]], AbstractAsyncContextManager[Executor]]


async def run_backends(
    control: Control, projects: Projects, home: Home, ask: Ask, connect: ConnectHost
) -> None:
    store = control.store
    clusters: dict[ClusterView, ConnectCluster] = {}
    providers: dict[CloudView, Provider] = {}
    entries = [entry for own in projects.values() for entry in own]
    for entry in (each for index, each in enumerate(entries) if each not in entries[:index]):
        sharers = {name for name, own in projects.items() if entry in own}
        if isinstance(entry, ClusterEntry):
            view = ClusterView(entry.backend, entry.region, entry.patience_seconds, sharers)
            clusters[view] = partial(_connect_cluster, entry, store)
        else:
            prices = home.server / "prices" / min(sharers)
            providers[CloudView("aws", sharers)] = _aws(entry, prices, store)
    await run_control(control, partial(connect, home, store), clusters, ask, providers, post)


def connect_host(
    home: Home, store: Store, route: Sequence[SshLogin]
) -> AbstractAsyncContextManager[Executor]:
    if not route:
        return connect_local(home.local_fleet, store.database.epoch)
    # A server without SSH fleets is spared the time and memory that this takes.
    from moorage.backends.hosts.ssh import connect_ssh

    return connect_ssh(route, store.installation_id, store.database.epoch)


def _connect_cluster(entry: ClusterEntry, store: Store) -> AbstractAsyncContextManager[Cluster]:
    if isinstance(entry.settings, SlurmSettings):
        from moorage.backends.slurm.cluster import connect_slurm

        pins_file = store.folder / "host_keys" / f"slurm-{entry.region}.json"
        return connect_slurm(entry.settings, store.installation_id, pins_file, store.database.epoch)
    from moorage.backends.kubernetes.cluster import connect_kubernetes

    return connect_kubernetes(entry.settings, store.installation_id)


def _aws(settings: AwsSettings, prices: Path, store: Store) -> Provider:
    from moorage.backends.aws.provider import AwsProvider

    return AwsProvider(settings, store.installation_id, prices)
