"""Whether an instance that answers can do what its fleet asks of it."""

from ipaddress import ip_address, ip_network

from moorage.model.fleet import Fleet, Instance
from moorage.model.hardware import Hardware
from moorage.model.shape import division_fault
from moorage.model.units import counted


def defect(instance: Instance, fleet: Fleet) -> str | None:
    """Why it takes no new jobs, and the remedy."""
    hardware = instance.hardware
    if hardware is None or instance.is_on_cluster or instance.is_booting:
        return None
    if instance.diminished:
        accept = f"moorage fleet resume {fleet.name} -i {instance.num}"
        return f"{_loss(hardware, instance.diminished)} Mend it, or accept that: {accept}"
    if fault := division_fault(hardware, instance.division):
        return f"It can't be divided: {fault}."
    if hardware.engine_fault and not fleet.runs_processes:
        remedy = "Mend that, or give the fleet `runtime: process`."
        return f"It can't run containers: {hardware.engine_fault.rstrip('.')}. {remedy}"
    if fleet.configuration.placement == "cluster" and not cluster_address(instance, fleet):
        wanted = instance.internal_ip or _network(fleet) or "a private network"
        found = ", ".join(hardware.addresses) or "none"
        return f"It has no address in {wanted}, only {found}. Set `network` or `internal_ip`."
    return None


def cluster_address(instance: Instance, fleet: Fleet) -> str | None:
    """Where the other nodes of a task reach it."""
    if instance.rental:
        return instance.internal_ip
    addresses = instance.hardware.addresses if instance.hardware else ()
    if network := instance.internal_ip or _network(fleet):
        within = ip_network(network, strict=False)
        return next((address for address in addresses if ip_address(address) in within), None)
    private = [address for address in addresses if ip_address(address).is_private]
    # Hosts that we reach on one network can most likely reach each other on it too.
    return instance.hostname if instance.hostname in private else next(iter(private), None)


def _network(fleet: Fleet) -> str | None:
    return fleet.configuration.ssh_config.network if fleet.configuration.ssh_config else None


def _loss(known: Hardware, now: Hardware) -> str:
    had = counted(len(known.gpus), "GPU")
    if now.gpu_fault:
        return f"It had {had}, and now: {now.gpu_fault}"
    missing = ", ".join(gpu.id for gpu in known.gpus if gpu not in now.gpus)
    return f"It had {had}, and now has {len(now.gpus)} (missing: {missing})."
