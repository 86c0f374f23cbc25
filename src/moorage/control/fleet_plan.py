"""What applying a fleet would change."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from moorage.control.bootstrap import LOCAL
from moorage.control.elastic_admission import elastic_problems
from moorage.control.errors import Refused
from moorage.control.runs import Caller
from moorage.control.secrets import text_problems
from moorage.control.state import State
from moorage.model.fleet import Fleet, Hop, Instance
from moorage.model.shape import Division
from moorage.placement.inventory import Condition, Host
from moorage.placement.upkeep import staying, suits_fleet
from moorage.spec.errors import FieldPath, Problem, SpecError
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.spec.fleet import ProxyJump, SshHost
from moorage.spec.submission import submission_problems
from moorage.store.errors import StoreError
from moorage.store.vault import Vault

_SSH_PORT = 22


@dataclass(frozen=True, slots=True)
class WantedHost:
    route: tuple[Hop, ...]
    division: Division
    internal_ip: str | None


@dataclass(frozen=True, slots=True)
class FleetPlan:
    current: Fleet | None
    added: tuple[WantedHost, ...]
    removed: tuple[Instance, ...]
    kept: tuple[tuple[Instance, Instance], ...]
    """Each as it is, and as it would be."""
    changes: tuple[str, ...]
    """In words. Empty for a new fleet."""
    demotes_local: bool


def plan_fleet(
    state: State, caller: Caller, configuration: FleetConfiguration, vault: Vault
) -> FleetPlan:
    """Raises `SpecError` or `Refused` if it can't be applied."""
    if problems := list(_problems(state, caller, configuration)):
        raise SpecError(problems)
    current = state.fleet_named(caller.project.id, configuration.name or "")
    if current and current.is_elastic != (configuration.ssh_config is None):
        raise Refused(f'Fleet "{current.name}" is of the other kind. Delete it first.')
    if current and _moves_rentals(state, current, configuration):
        raise Refused(f'Fleet "{current.name}" has instances, so its `placement` can\'t change.')
    hosts = state.hosts_of(current.id) if current and not current.is_elastic else []
    unmatched = {_identity(host.instance.route): host for host in hosts}
    added, kept, changes = [], [], list(_changed_fields(current, configuration))

    entries = [
        (entry, tuple(_hop(login, vault) for login in (entry.proxy_jump, entry) if login))
        for entry in (configuration.ssh_config.resolved_hosts() if configuration.ssh_config else ())
    ]
    # A host that is to be reached another way is the same host, with the same key.
    listed = {_identity(route) for _, route in entries}
    rerouted = {identity[-1]: identity for identity in unmatched if identity not in listed}
    for entry, route in entries:
        wanted = WantedHost(route, entry.blocks or configuration.blocks, entry.internal_ip)
        identity = _identity(route)
        if identity not in unmatched:
            identity = rerouted.pop(identity[-1], identity)
        if (host := unmatched.pop(identity, None)) is None:
            added.append(wanted)
            changes.append(f"add {entry.hostname}")
            continue
        changed = _as_wanted(state, host.instance, wanted, vault)
        if changed != host.instance:
            changes.append(_change_in_words(host, changed))
        elif host.condition in (Condition.UNREACHABLE, Condition.UNFIT):
            changes.append(f"try {entry.hostname} again")
        else:
            continue
        kept.append((host.instance, changed.to_try_again()))

    if current and current.is_elastic:
        changes += _given_back(state, replace(current, configuration=configuration))
    removed = tuple(host.instance for host in unmatched.values())
    for instance in removed:
        check_idle(state, instance, "be removed")
        changes.append(f"remove {instance.hostname}")
    fleets = state.fleets_of(caller.project.id)
    demotes_local = bool(fleets) and all(fleet.built_in for fleet in fleets)
    worded = tuple(changes) if current else ()
    return FleetPlan(current, tuple(added), removed, tuple(kept), worded, demotes_local)


def _given_back(state: State, fleet: Fleet) -> Iterator[str]:
    for host in staying(state.inventory.pool(fleet.id)):
        if not suits_fleet(host.instance, fleet):
            yield f"terminate {host.instance.name}{' once it is idle' * bool(host.holders)}"


def _moves_rentals(state: State, fleet: Fleet, wanted: FleetConfiguration) -> bool:
    differs = (fleet.configuration.placement or "any") != (wanted.placement or "any")
    return differs and any(host.instance.rental for host in state.hosts_of(fleet.id))


def check_idle(state: State, instance: Instance, purpose: str) -> None:
    if attempts := state.attempts_on(instance.id):
        runs = ", ".join(sorted({f'"{state.runs[each.run_id].name}"' for each in attempts}))
        drain = f"moorage fleet drain {state.fleets[instance.fleet_id].name} -i {instance.num}"
        finish = "let it finish." if instance.is_on_cluster else f"let it finish: {drain}"
        where = f"{instance.name} ({instance.hostname})" if instance.hostname else instance.name
        raise Refused(f"{where} can't {purpose} while it runs {runs}. Stop that, or {finish}")


def without_private_keys(configuration: FleetConfiguration) -> FleetConfiguration:
    """As it is stored and shown. The keys are kept with the instances, encrypted."""

    def strip(value: Any) -> Any:
        if isinstance(value, list):
            return [strip(item) for item in value]
        if isinstance(value, dict):
            return {name: strip(item) for name, item in value.items() if name != "private"}
        return value

    data = configuration.model_dump(mode="json")
    return FleetConfiguration.model_validate(data | {"ssh_config": strip(data["ssh_config"])})


def _problems(state: State, caller: Caller, fleet: FleetConfiguration) -> Iterator[Problem]:
    yield from submission_problems(fleet)
    env = ((("env", name), value) for name, value in fleet.env.items())
    yield from text_problems(env, state, caller.project.id)
    if fleet.name == LOCAL:
        yield Problem(("name",), f'"{LOCAL}" is the name of the built-in fleet')
    if fleet.ssh_config is None and fleet.nodes:
        yield from elastic_problems(
            state.inventory.backends_of(caller.project.id), fleet, fleet.nodes
        )
    for index, host in enumerate(fleet.ssh_config.resolved_hosts() if fleet.ssh_config else ()):
        path: FieldPath = ("ssh_config", "hosts", index)
        for login in (host.proxy_jump, host):
            if login and (login.identity_file or login.ssh_key) and not _private_key(login):
                # Reading `identity_file` here would let a user borrow the server's own keys.
                yield Problem(path, 'needs "ssh_key" with its private part; the client fills it in')


def _private_key(login: SshHost | ProxyJump) -> str:
    return (login.ssh_key and login.ssh_key.private) or ""


def _hop(login: SshHost | ProxyJump, vault: Vault) -> Hop:
    sealed_key = vault.seal(_private_key(login))
    return Hop(login.hostname, login.port or _SSH_PORT, login.user or "", sealed_key)


def _identity(route: tuple[Hop, ...]) -> tuple[tuple[str, int], ...]:
    return tuple((hop.hostname, hop.port) for hop in route)


def _as_wanted(state: State, instance: Instance, wanted: WantedHost, vault: Vault) -> Instance:
    if (wanted.division, wanted.route[-1].user) != (instance.division, instance.route[-1].user):
        check_idle(state, instance, "change its `blocks` or `user`")
    known = {(hop.hostname, hop.port): hop for hop in instance.route}
    route = tuple(
        replace(old, user=new.user, sealed_key=_newer_key(old.sealed_key, new.sealed_key, vault))
        for new in wanted.route
        for old in [known.get((new.hostname, new.port), new)]
    )
    return replace(instance, route=route, division=wanted.division, internal_ip=wanted.internal_ip)


def _change_in_words(host: Host, after: Instance) -> str:
    before = host.instance
    names = {"route": "login", "division": "blocks", "internal_ip": "internal_ip"}
    changed = [
        name for field, name in names.items() if getattr(before, field) != getattr(after, field)
    ]
    words = f"change the {' and '.join(changed)} of {before.hostname}"
    if host.holders and "login" in changed:
        runs = ", ".join(sorted({f'"{holder.run_name}"' for holder in host.holders.values()}))
        return f"{words} (if that fails for the whole grace period, {runs} is lost)"
    return words


def _newer_key(old: str, new: str, vault: Vault) -> str:
    """The old one if they are the same key, which seals differently each time."""
    with suppress(StoreError):
        if vault.open(old) == vault.open(new):
            return old
    return new


def _changed_fields(current: Fleet | None, configuration: FleetConfiguration) -> Iterator[str]:
    if current is None:
        return
    before = current.configuration
    for field, value in configuration:
        # Hosts have lines of their own, which cover their logins and blocks.
        if (
            not (configuration.ssh_config and field in ("ssh_config", "blocks"))
            and getattr(before, field) != value
        ):
            yield f"change {field}"
    old, new = before.ssh_config, configuration.ssh_config
    if old and new and old.network != new.network:
        yield "change network"
