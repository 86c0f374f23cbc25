"""Giving room away on paper, within one cycle."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from moorage.model.fleet import Fleet, Instance, InstanceStatus, Listing
from moorage.model.shape import Division
from moorage.placement.inventory import Berth, Holder, Host, Inventory
from moorage.placement.survey import Pick

NOT_YET = datetime.min.replace(tzinfo=UTC)


def stand_in(fleet: Fleet, num: int, listing: Listing, division: Division = 1) -> Instance:
    """For an instance that is not a row yet."""
    name = f"{fleet.name}-{num}"
    return Instance(name, fleet.id, num, name, listing, "", division, NOT_YET)


class Draft:
    """Its changes show in the inventory until it is closed. One may be opened inside another."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._originals: dict[tuple[str, int], Host] = {}
        """By fleet and number, since the stand-ins of two projects may share an id."""
        self._launched: list[Instance] = []
        self._disks: list[tuple[str, str]] = []
        self._kept: dict[str, tuple[int, list[Berth]]] = {}
        """By fleet, what was kept there before."""

    def close(self) -> None:
        inventory = self._inventory
        for host in self._originals.values():
            inventory.put(host)
        for instance in self._launched:
            inventory.remove(instance)
        for disk in self._disks:
            del inventory.disk_holders[disk]
        for fleet_id, before in self._kept.items():
            pool = inventory.pool(fleet_id)
            pool.ordered, pool.kept = before

    def launch(self, instance: Instance) -> None:
        self._launched.append(instance)
        self._inventory.put(Host(instance))

    def retire(self, instance: Instance) -> None:
        leaving = replace(instance, status=InstanceStatus.TERMINATING)
        self._inventory.put(replace(self._host(instance), instance=leaving))

    def attach(self, disk: tuple[str, str], holder: Holder) -> None:
        self._disks.append(disk)
        self._inventory.disk_holders[disk] = holder

    def keep_room(self, fleet: Fleet, places: int, berths: Sequence[Berth]) -> None:
        """Under its `nodes.max`, and on nodes."""
        pool = self._inventory.pool(fleet.id)
        self._kept.setdefault(fleet.id, (pool.ordered, pool.kept))
        pool.ordered, pool.kept = pool.ordered + places, [*pool.kept, *berths]

    def lend(
        self, fleet: Fleet, picks: Iterable[Pick], places: int, berths: Sequence[Berth]
    ) -> None:
        """Undo a `promise` and a `keep_room`."""
        for pick in picks:
            host = self._host(pick.instance)
            kept = {block: run for block, run in host.promised.items() if block not in pick.blocks}
            self._inventory.put(replace(host, promised=kept))
        self.keep_room(fleet, -places, ())
        for berth in berths:
            self._inventory.pool(fleet.id).kept.remove(berth)

    def give(self, instance: Instance, blocks: Sequence[int], holder: Holder) -> None:
        host = self._host(instance)
        holders = {**host.holders, **dict.fromkeys(blocks, holder)}
        self._inventory.put(replace(host, holders=holders))

    def send(self, fleet: Fleet, listing: Listing, holder: Holder) -> None:
        """One job, to a cluster."""
        pod = stand_in(fleet, next(self._inventory.pool(fleet.id).free_nums()), listing)
        self._launched.append(pod)
        self._inventory.put(Host(pod, {0: holder}))

    def promise(self, picks: Iterable[Pick], run_name: str) -> None:
        for pick in picks:
            host = self._host(pick.instance)
            promised = {**host.promised, **dict.fromkeys(pick.blocks, run_name)}
            self._inventory.put(replace(host, promised=promised))

    def stop(self, fleet: Fleet, run_names: Collection[str]) -> None:
        for host in list(self._inventory.pool(fleet.id).hosts.values()):
            stopping = {
                block: replace(holder, is_stopping=True)
                for block, holder in host.holders.items()
                if holder.run_name in run_names
            }
            if stopping:
                holders = {**host.holders, **stopping}
                self._inventory.put(replace(self._host(host.instance), holders=holders))

    def _host(self, instance: Instance) -> Host:
        host = self._inventory.pool(instance.fleet_id).hosts[instance.num]
        self._originals.setdefault((instance.fleet_id, instance.num), host)
        return host
