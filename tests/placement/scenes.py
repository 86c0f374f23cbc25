"""Short ways to write inventories and requests."""

from dataclasses import replace
from datetime import UTC, datetime

from moorage.model.fitness import defect
from moorage.model.fleet import Fleet, Instance, InstanceStatus, Listing
from moorage.placement.inventory import Holder, Host, Inventory
from moorage.placement.outcomes import Placed
from moorage.placement.request import request_for
from moorage.spec.fleet import Fleet as FleetConfiguration
from tests.simulation.machine import hardware
from tests.simulation.world import task

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def host(cpus=8, gpus=0, model="H100", *, blocks=1, held="", but=None, **fields):
    """`held` has a letter for each block: a run's name, upper-case if it stops, or a dot."""

    def build(fleet, num):
        name = f"{fleet.name}-{num}"
        machine = replace(hardware(cpus, gpus, model, name), **(but or {}))
        given = {"status": InstanceStatus.READY, "hardware": machine}
        listing = Listing("remote", "remote", "ssh")
        instance = Instance(name, fleet.id, num, name, listing, name, blocks, NOW, **given | fields)
        holders = {n: Holder(c.lower(), c.isupper()) for n, c in enumerate(held) if c != "."}
        return Host(instance, holders, defect(instance, fleet))

    return build


def fleet(name, *hosts, built_in=False, **fields):
    configuration = FleetConfiguration.model_validate({"ssh_config": {"hosts": []}, **fields})
    return Fleet(name, "project", name, configuration, NOW, built_in), hosts


def local(cpus=8, gpus=0, held=""):
    machine = host(cpus, gpus, blocks="per-device", held=held)
    return fleet("local", machine, built_in=True, runtime="process", queue=True)


def inventory(*fleets):
    built = Inventory()
    for each, hosts in fleets:
        built.put_fleet(each)
        for num, build in enumerate(hosts):
            built.put(build(each, num))
    return built


def request(*, by_admin=True, waits=False, **fields):
    return replace(request_for(task("run", **fields), "project", by_admin=by_admin), waits=waits)


def gist(outcome):
    """Each job's instance and blocks, or the verdict."""
    if isinstance(outcome, Placed):
        return [(pick.instance.name, list(pick.blocks)) for pick in outcome.picks]
    return outcome.verdict.name.lower()
