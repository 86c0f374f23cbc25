"""What every server has: an admin, a project and, if it is wanted, this machine as a fleet."""

import logging
from dataclasses import replace

from moorage.control import instances, projects
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.control.users import ADMIN
from moorage.model.account import Project, User, hash_token
from moorage.model.fleet import Fleet, FleetStatus, Instance, InstanceStatus, Listing
from moorage.spec.fleet import Fleet as FleetConfiguration

LOCAL = "local"
PROJECT = projects.MAIN

logger = logging.getLogger(__name__)


def bootstrap(tx: Transaction, admin_token: str, *, local_hostname: str | None) -> None:
    """`local_hostname` is None on a server that runs no jobs on its own machine."""
    state, admin = tx.state, _admin(tx, hash_token(admin_token))
    project = state.project_named(PROJECT) or projects.found(tx, PROJECT, admin)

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


def _admin(tx: Transaction, token_hash: str) -> User:
    """A new token is the way back in. One that was rotated or revoked since stays so."""
    admin, now = tx.state.user_named(ADMIN), tx.clock.now()
    if admin is None:
        first = User(tx.clock.new_id(), ADMIN, token_hash, True, now, now)
        return tx.add(replace(first, startup_token_hash=token_hash))
    if token_hash == admin.token_hash:
        return tx.replace(admin, replace(admin, startup_token_hash=token_hash))
    is_taken = any(user.token_hash == token_hash for user in tx.state.users.values())
    if is_taken or token_hash == admin.startup_token_hash:
        logger.warning(
            'The token that the server was started with does not let "%s" in: it %s. To set'
            " another, give a new --token, or give none and remove the token file.",
            ADMIN,
            "is another user's" if is_taken else "was rotated or revoked",
        )
        return admin
    record(tx, admin, "Token set at the server's start")
    issued = replace(admin, token_hash=token_hash, token_issued_at=now)
    return tx.replace(
        admin, replace(issued, startup_token_hash=token_hash, is_admin=True, is_active=True)
    )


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
