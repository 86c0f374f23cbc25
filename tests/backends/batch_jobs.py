"""Connections to the Slurm lab, and launches that it can run."""

from contextlib import asynccontextmanager
from dataclasses import replace

from moorage.backends.slurm.cluster import connect_slurm
from moorage.model.cluster import Amounts, Demand
from tests.backends.launches import end_all
from tests.backends.pods import LikeAHost


def as_batch_job(launch):
    return replace(launch, demand=launch.demand or Demand(Amounts(), patience_seconds=None))


def connect(slurm, installation_id, pins_file, **settings):
    return connect_slurm(replace(slurm.settings, **settings), installation_id, pins_file)


@asynccontextmanager
async def connect_like_a_host(open_cluster):
    async with open_cluster() as cluster:
        yield LikeAHost(cluster.executor, as_batch_job)


async def sweep(open_cluster, slurm):
    """As a server does with what it doesn't know. Every test thus checks that nothing stays."""
    if slurm.queue():
        async with open_cluster() as cluster:
            await end_all(cluster.executor)
    assert slurm.queue() == []
