"""Giving room away on paper, within one cycle."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from moorage.model.fleet import Fleet, Instance, InstanceStatus
from moorage.placement.inventory import Holder, Host, Inventory
from moorage.placement.survey import Pick


class Draft:
    """Its changes show in the inventory until it is closed. One may be opened inside another."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._originals: dict[str, Host] = {}
        self._launched: list[Instance] = []
        self._disks: list[tuple[str, str]] = []
        self._ordered: Counter[str] = Counter()
        self._gangs: set[str] = set()

    def close(self) -> None:
        inventory = self._inventory
        for host in self._originals.values():
            inventory.put(host)
        for instance in self._launched:
            inventory.remove(instance)
        for disk in self._disks:
            del inventory.disk_holders[disk]
        for fleet_id, instances in self._ordered.items():
            inventory.pool(fleet_id).ordered -= instances
        inventory.ordered_gangs -= self._gangs

    def launch(self, instance: Instance) -> None:
        self._launched.append(instance)
        self._inventory.put(Host(instance))

    def retire(self, instance: Instance) -> None:
        leaving = replace(instance, status=InstanceStatus.TERMINATING)
        self._inventory.put(replace(self._host(instance), instance=leaving))

    def attach(self, disk: tuple[str, str], holder: Holder) -> None:
        self._disks.append(disk)
        self._inventory.disk_holders[disk] = holder

    def keep_room(self, fleet: Fleet, instances: int) -> None:
        """Under its `nodes.max`."""
        self._ordered[fleet.id] += instances
        self._inventory.pool(fleet.id).ordered += instances

    def give(self, instance: Instance, blocks: Sequence[int], holder: Holder) -> None:
        host = self._host(instance)
        holders = {**host.holders, **dict.fromkeys(blocks, holder)}
        self._inventory.put(replace(host, holders=holders))

    def order(self, fleet: Fleet, region: str, jobs: int, *, binds_one_by_one: bool) -> None:
        self.keep_room(fleet, jobs)
        if binds_one_by_one:
            self._gangs.add(region)
            self._inventory.ordered_gangs.add(region)

    def promise(self, picks: Iterable[Pick], run_name: str) -> None:
        for pick in picks:
            host = self._host(pick.instance)
            promised = {**host.promised, **dict.fromkeys(pick.blocks, run_name)}
            self._inventory.put(replace(host, promised=promised))

    @contextmanager
    def lending(self, picks: Iterable[Pick]) -> Iterator[None]:
        """These are not promised during the block, which must give nothing away."""
        before: list[Host] = []
        for pick in picks:
            before.append(host := self._host(pick.instance))
            kept = {block: run for block, run in host.promised.items() if block not in pick.blocks}
            self._inventory.put(replace(host, promised=kept))
        try:
            yield
        finally:
            for host in reversed(before):
                self._inventory.put(host)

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
        self._originals.setdefault(instance.id, host)
        return host
