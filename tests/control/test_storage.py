"""Retention, the log quota, and storage that fails."""

import asyncio
import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from moorage.control import runs
from moorage.control.retention import BATCH_SIZE, expire
from moorage.model.run_spec import FileArchive
from moorage.store import queries
from moorage.store.errors import StoreError
from moorage.store.queries import Page
from moorage.store.uploads import Uploads, upload_id
from tests.simulation.scenario import FlakyDatabase
from tests.simulation.world import simulated, task

HUGE = 2**62


async def restart(world, **policy):
    await world.crash_server()
    world.policy = replace(world.policy, **policy)
    await world.start_server()


async def subjects_of_events(world):
    events = await world.store.database.read(queries.list_events, Page(1000), [])
    return {each.target_name for each in events if each.target_type == "run"}


def upload(world, data):
    """And the spec of a run that needs it."""
    uploads, user_id = world.store.uploads, world.caller.user.id
    archive = FileArchive(id=upload_id(uploads.save(user_id, data)), path="here")
    spec = task(data.decode(), "sleep 900").model_copy(update={"file_archives": (archive,)})
    os.utime(path := uploads.path(user_id, archive.id), (0, 0))
    return path, spec


@simulated
async def test_output_and_events_expire_once_their_run_has_long_ended(world):
    await restart(world, log_retention=60, event_retention=60)
    await world.submit("running", "echo a", "sleep 900")
    for _ in range(BATCH_SIZE // 4):
        await world.submit("old", "echo b")
        await world.pass_time(1)
    await world.submit("just-ended", "echo c", "sleep 90")
    await world.pass_time(100)
    await expire(world.control)
    outputs = [await world.output(name) for name in ("running", "old", "just-ended")]
    assert outputs == [[b"a\n"], [b""], [b"c\n"]]
    assert len(list((world.store.folder / "logs").iterdir())) == 4
    assert await subjects_of_events(world) == {"running", "just-ended"}


@simulated
async def test_nothing_expires_when_retention_is_off(world):
    await restart(world, log_retention=None, event_retention=None, upload_retention=None)
    path, _ = upload(world, b"unused")
    await world.submit("old", "echo b")
    await world.pass_time(5)
    await expire(world.control)
    kept = (path.exists(), await world.output("old"), await subjects_of_events(world))
    assert kept == (True, [b"b\n"], {"old"})


@pytest.mark.parametrize("head_start_seconds", [0, 0.0005, 0.001, 0.0015, 1])
@simulated
async def test_an_upload_stays_if_a_run_was_admitted_with_it(world, head_start_seconds):
    await restart(world, log_retention=None)
    (unused, _), (used, spec) = upload(world, b"unused"), upload(world, b"used")

    async def submit():
        await asyncio.sleep(max(0.001 - head_start_seconds, 0))
        if is_admitted := used.exists():
            await world.change(runs.apply, spec, seen=None, force=True)
        return is_admitted

    submitting = asyncio.create_task(submit())
    await asyncio.sleep(max(head_start_seconds - 0.001, 0))
    await expire(world.control)
    assert (unused.exists(), used.exists()) == (False, await submitting)
    assert used.exists() or not head_start_seconds


def test_an_upload_that_is_sent_again_during_a_sweep_stays(tmp_path):
    uploads, cutoff = Uploads(tmp_path / "uploads"), datetime(2000, 1, 1, tzinfo=UTC)
    os.utime(uploads.path("user", upload_id(uploads.save("user", b"a"))), (0, 0))
    (path,) = uploads.unsent_since(cutoff)
    uploads.save("user", b"a")
    assert (uploads.expire(path, cutoff), path.exists()) == (False, True)


@simulated
async def test_a_job_goes_on_past_its_quota_and_through_a_restart(world):
    await restart(world, log_quota=4)
    await world.submit("chatty", "echo abcdef", "sleep 9", "echo end", "exit 3")
    await world.pass_time(1)
    await restart(world)
    await world.pass_time(20)
    (output,), (attempt,) = await world.output("chatty"), (await world.record("chatty")).attempts
    lines = output.splitlines()
    assert (lines[0], b"log_quota" in lines[1], lines[3:]) == (b"abcd", True, [b"ef", b"end"])
    assert attempt.exit_status == 3


@simulated
async def test_a_nearly_full_disk_refuses_new_work_and_loses_no_output(world):
    await world.submit("patient", "sleep 9", "echo late")
    await restart(world, min_free_disk=HUGE)
    with pytest.raises(StoreError, match="free, and new work needs"):
        await world.submit("new")
    await world.pass_time(20)
    assert "disk is nearly full" in " ".join((await world.why("patient")).details)
    await restart(world, min_free_disk=0)
    assert (await world.statuses("patient"), await world.output("patient")) == (
        ["done"],
        [b"late\n"],
    )


@simulated
async def test_on_a_nearly_full_disk_a_run_can_be_stopped_and_deleted(world):
    await world.submit("hog", "sleep 9", "echo more", "sleep 900")
    await restart(world, min_free_disk=HUGE)
    await world.pass_time(20)
    await world.stop("hog")
    await world.pass_time(5)
    (output,) = await world.output("hog")
    assert (b"disk was nearly full" in output, output.endswith(b"more\n")) == (True, True)
    await world.control.delete_runs(world.caller, ["hog"])
    assert list((world.store.folder / "logs").iterdir()) == []


@simulated
async def test_an_outage_of_the_database_refuses_new_work_and_harms_no_job(world):
    database = world.store.database = FlakyDatabase(world.store.database, world.chance)
    await restart(world)
    await world.add_fleet("lab", 2, gpus=2)
    await world.submit("web", "serve 1", "sleep 9000", port=80)
    await world.submit("job", "echo a", "sleep 60", "echo b")
    await world.pass_time(10)
    connections = list(world.control.connections)
    database.failure_rate = 1
    for machine in world.machines.values():
        machine.hardware = replace(machine.hardware, engine_fault="Docker is restarting")
    with pytest.raises(StoreError, match="is down"):
        await world.submit("new")
    await world.pass_time(2 * world.policy.host_grace_period)
    assert (await world.request("web")).status == 200
    assert list(world.control.connections) == connections

    database.failure_rate = 0
    await world.pass_time(5)
    assert await world.statuses("web", "job") == ["running", "done"]
    assert (await world.output("job"), sorted(world.commands_run())) == (
        [b"a\nb\n"],
        ["job", "web"],
    )
