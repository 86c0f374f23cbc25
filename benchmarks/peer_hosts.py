"""Run by dstack's own Python: puts a fleet of idle one-GPU hosts into its server's database."""

import asyncio
import sys

from dstack._internal.core.models.backends.base import BackendType
from dstack._internal.server.db import get_db
from dstack._internal.server.models import ProjectModel
from dstack._internal.server.testing import common as factories
from sqlalchemy import select

CARD = {"gpu_count": 1, "gpu_name": "H100", "gpu_memory_gib": 80}
HOST = {"backend": BackendType.REMOTE, "cpu_count": 8, "memory_gib": 128, "price": 0, **CARD}


async def add_hosts(count):
    addresses = [f"10.0.{number // 250}.{number % 250 + 1}" for number in range(count)]
    spec = factories.get_fleet_spec(factories.get_ssh_fleet_configuration(hosts=addresses))
    offer = factories.get_instance_offer_with_availability(disk_gib=1000, **HOST)
    async with get_db().get_session() as session:
        project = (await session.scalars(select(ProjectModel))).unique().one()
        fleet = await factories.create_fleet(session, project, spec=spec)
        for number, address in enumerate(addresses):
            await factories.create_instance(
                session,
                project,
                fleet,
                name=f"host-{number}",
                instance_num=number,
                backend=BackendType.REMOTE,
                offer=offer,
                termination_idle_time=-1,
                remote_connection_info=factories.get_remote_connection_info(host=address),
                job_provisioning_data=factories.get_job_provisioning_data(hostname=address, **HOST),
            )
    await get_db().engine.dispose()


asyncio.run(add_hosts(int(sys.argv[1])))
