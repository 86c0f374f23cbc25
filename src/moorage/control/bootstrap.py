"""What every server has: an admin, a project and, if it is wanted, this machine as a fleet."""

from dataclasses import replace

from moorage.control import instances
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.account import Project, User, hash_token
from moorage.model.fleet import Fleet, FleetStatus, Instance, InstanceStatus, Listing
from moorage.spec.fleet import Fleet as FleetConfiguration

LOCAL = "local"
PROJECT = "main"

_ADMIN = "admin"


def bootstrap(tx: Transaction, admin_token: str, *, local_hostname: str | None) -> None:
    """`local_hostname` is None on a server that runs no jobs on its own machine."""
    state, token_hash = tx.state, hash_token(admin_token)
    if admin := next((user for user in state.users.values() if user.name == _ADMIN), None):
        tx.replace(admin, replace(admin, token_hash=token_hash))
    else:
        admin = tx.add(User(tx.clock.new_id(), _ADMIN, token_hash, True, tx.clock.now()))
    project = state.project_named(PROJECT) or tx.add(
        Project(tx.clock.new_id(), PROJECT, admin.id, tx.clock.now())
    )

    local = next((fleet for fleet in state.fleets.values() if fleet.built_in), None)
    if local_hostname is None:
        if local:
            instances.retire_fleet(tx, local)
    elif local is None:
        _create_local(tx, project, local_hostname)
    elif local.status is FleetStatus.TERMINATING:
        tx.replace(local, replace(local, status=FleetStatus.ACTIVE))
        for host in state.hosts_of(local.id):
            tx.replace(host.instance, replace(host.instance, status=InstanceStatus.READY))
    instances.doubt_all(tx)


def _create_local(tx: Transaction, project: Project, hostname: str) -> None:
    configuration = FleetConfiguration.model_validate(
        {"type": "fleet", "name": LOCAL, "nodes": 1, "runtime": "process", "queue": True}
    )
    now = tx.clock.now()
    fleet = tx.add(Fleet(tx.clock.new_id(), project.id, LOCAL, configuration, now, built_in=True))
    record(tx, fleet, "Created")
    tx.add(
        Instance(
            id=tx.clock.new_id(),
            fleet_id=fleet.id,
            num=0,
            name=f"{LOCAL}-0",
            listing=Listing(backend=LOCAL, region=LOCAL, instance_type=hostname),
            hostname=hostname,
            division="per-device",
            created_at=now,
        )
    )
