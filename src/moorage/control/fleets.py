"""What users do to fleets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from moorage.control import access, instances
from moorage.control.errors import NotFound, Refused
from moorage.control.events import record
from moorage.control.fleet_plan import (
    FleetPlan,
    WantedHost,
    check_idle,
    plan_fleet,
    without_private_keys,
)
from moorage.control.names import made_up_name
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Role
from moorage.model.fleet import Fleet, Instance, Listing
from moorage.model.rental import Supply
from moorage.spec.errors import did_you_mean, either, show
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.store.vault import Vault

_SSH = Listing(backend="remote", region="remote", instance_type="ssh")


def apply(
    tx: Transaction,
    caller: Caller,
    configuration: FleetConfiguration,
    vault: Vault,
    *,
    seen: FleetConfiguration | None,
    force: bool,
) -> Fleet:
    """Create a fleet, or change in place the one of that name, which the plan showed as `seen`."""
    check_may_manage(tx.state, caller)
    plan = plan_fleet(tx.state, caller, configuration, vault)
    name = configuration.name or made_up_name(tx.clock.new_id())
    stored = without_private_keys(configuration).model_copy(update={"name": name})
    if plan.current is None:
        fleet = tx.add(Fleet(tx.clock.new_id(), caller.project.id, name, stored, tx.clock.now()))
        record(tx, fleet, "Created", caller.user.id)
    elif force or seen == plan.current.configuration:
        fleet = tx.replace(
            plan.current,
            replace(
                plan.current, configuration=stored, supply=Supply(plan.current.supply.is_filling)
            ),
        )
        if plan.changes:
            record(tx, fleet, f"Updated: {'; '.join(plan.changes)}", caller.user.id)
    else:
        raise Refused(f'Fleet "{name}" has changed since the plan was made. Apply again.')
    _change_hosts(tx, fleet, plan)
    return fleet


def _change_hosts(tx: Transaction, fleet: Fleet, plan: FleetPlan) -> None:
    # A number that has just been given up is not reused at once: it would read as the same host.
    taken = {host.instance.num for host in tx.state.hosts_of(fleet.id)}
    free_nums = (num for num in count() if num not in taken)
    for instance in plan.removed:
        instances.retire(tx, instance)
    for instance, changed in plan.kept:
        tx.replace(instance, changed)
    for instance in (host.instance for host in tx.state.hosts_of(fleet.id)):
        if instance.rental:
            rental = instance.rental.under(fleet.configuration.idle_duration)
            tx.replace(instance, replace(instance, rental=rental))
    for host, num in zip(plan.added, free_nums, strict=False):
        record(tx, tx.add(_new_instance(tx, fleet, host, num)), f"Added {host.route[-1].hostname}")


def _new_instance(tx: Transaction, fleet: Fleet, host: WantedHost, num: int) -> Instance:
    return Instance(
        id=tx.clock.new_id(),
        fleet_id=fleet.id,
        num=num,
        name=f"{fleet.name}-{num}",
        listing=_SSH,
        hostname=host.route[-1].hostname,
        division=host.division,
        created_at=tx.clock.now(),
        route=host.route,
        internal_ip=host.internal_ip,
    )


def delete(tx: Transaction, caller: Caller, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        fleet = _managed(tx.state, caller, name)
        _check_removable(tx.state, fleet, _chosen(tx.state, fleet, None))
        for run in tx.state.services.values():
            if run.places_singly and run.fleet_id == fleet.id:
                raise Refused(f'Service "{run.name}" lives in fleet "{name}". Stop it first.')
        record(tx, fleet, "Deletion requested", caller.user.id)
        instances.retire_fleet(tx, fleet)


def delete_instances(tx: Transaction, caller: Caller, name: str, nums: Sequence[int]) -> None:
    fleet = _managed(tx.state, caller, name)
    chosen = _chosen(tx.state, fleet, nums)
    _check_removable(tx.state, fleet, chosen)
    for instance in chosen:
        record(tx, instance, "Removal requested", caller.user.id)
        instances.retire(tx, instance)


def drain(tx: Transaction, caller: Caller, name: str, nums: Sequence[int] | None) -> None:
    """Its jobs run to their end, and it gets no new ones."""
    for instance in _chosen_hosts(tx.state, caller, name, nums):
        tx.replace(instance, replace(instance, is_drained=True))
        record(tx, instance, "Drained", caller.user.id)


def resume(tx: Transaction, caller: Caller, name: str, nums: Sequence[int] | None) -> None:
    """Let it take jobs again, with the GPUs that it has now."""
    for instance in _chosen_hosts(tx.state, caller, name, nums):
        if instance.diminished:
            check_idle(tx.state, instance, "have its GPUs counted again")
        hardware = instance.diminished or instance.hardware
        tx.replace(
            instance, replace(instance, is_drained=False, hardware=hardware, diminished=None)
        )
        record(tx, instance, "Resumed", caller.user.id)


def trust(tx: Transaction, caller: Caller, name: str, nums: Sequence[int] | None) -> None:
    """Pin the host keys that it and its jump host show next."""
    for instance in _chosen_hosts(tx.state, caller, name, nums):
        if instance.rental:
            raise Refused(f"We gave {instance.name} its host key. If it shows another, delete it.")
        route = tuple(replace(hop, host_key=None) for hop in instance.route)
        tx.replace(instance, replace(instance.to_try_again(), route=route))
        record(tx, instance, "Host keys forgotten", caller.user.id)


def find(state: State, caller: Caller, name: str) -> Fleet:
    if fleet := state.fleet_named(caller.project.id, name):
        return fleet
    advice = did_you_mean(name, (fleet.name for fleet in state.fleets_of(caller.project.id)))
    raise NotFound(f"There is no fleet {show(name)}.{advice}")


def check_may_manage(state: State, caller: Caller) -> None:
    access.require_role(state, caller.user, caller.project, Role.MANAGER, "manage fleets")


def _managed(state: State, caller: Caller, name: str) -> Fleet:
    check_may_manage(state, caller)
    if (fleet := find(state, caller, name)).built_in:
        access.require_admin(state, caller.user, f'manage fleet "{name}"')
    return fleet


def _chosen_hosts(
    state: State, caller: Caller, name: str, nums: Sequence[int] | None
) -> list[Instance]:
    fleet = _managed(state, caller, name)
    chosen = [each for each in _chosen(state, fleet, nums) if not each.is_on_cluster]
    if fleet.is_elastic and not chosen:
        raise Refused(f'Fleet "{name}" has no such hosts. A cluster looks after its own nodes.')
    return chosen


def _chosen(state: State, fleet: Fleet, nums: Sequence[int] | None) -> list[Instance]:
    """None chooses all."""
    by_num = {host.instance.num: host.instance for host in state.hosts_of(fleet.id)}
    for num in nums or ():
        if num not in by_num:
            choices = f" Choose {either(map(str, by_num))}." if 0 < len(by_num) <= 10 else ""
            raise NotFound(f'Fleet "{fleet.name}" has no instance {num}.{choices}')
    return [instance for num, instance in by_num.items() if nums is None or num in nums]


def _check_removable(state: State, fleet: Fleet, chosen: Iterable[Instance]) -> None:
    if fleet.built_in:
        raise Refused(f'Fleet "{fleet.name}" is built in. To keep jobs off it, drain it.')
    for instance in chosen:
        check_idle(state, instance, "be removed")
