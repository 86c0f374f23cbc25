"""Providers on an account of the lab, and orders for any provider."""

import uuid
from dataclasses import replace

from moorage.backends.aws.provider import AwsProvider
from moorage.backends.executor import KeyPair
from moorage.backends.hosts.ssh_library import asyncssh
from moorage.backends.provider import DiskOrder, MachineOrder
from moorage.model.hardware import GIB
from moorage.server.backends.aws import AwsBackend


def provider_on(account, folder, installation_id="ours", **settings):
    backend = AwsBackend.model_validate(account.backend | settings)
    return AwsProvider(backend.as_settings(folder), installation_id, folder / "prices")


def new_key():
    key = asyncssh.generate_private_key("ssh-ed25519")
    return KeyPair(key.export_public_key().decode().strip(), key.export_private_key().decode())


def order_from(catalog, instance_type=None, is_spot=False, **changes):
    """For the cheapest such offer, in the first zone."""
    offers = (o for o in catalog.offers if instance_type in (None, o.instance_type))
    offer = min((o for o in offers if o.is_spot == is_spot), key=lambda o: o.price_microdollars)
    zone, key = catalog.zones[offer.region][0], new_key()
    order = MachineOrder(str(uuid.uuid4()), "gpu-0", offer, zone, 100 * GIB, key.public, key, None)
    return replace(order, **changes)


def disk_beside(order, **changes):
    disk = DiskOrder(str(uuid.uuid4()), "data", order.offer.region, order.zone, 10 * GIB)
    return replace(disk, **changes)
