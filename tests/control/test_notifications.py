"""What a project's webhook hears, and how it fares when the receiver or the server fails."""

import asyncio
import json
from datetime import timedelta
from itertools import pairwise

import pytest

from moorage.control import lifecycle, projects, webhooks
from moorage.control.checkup import check_up
from moorage.control.errors import NotFound, Refused
from moorage.control.outbox import MOST_NOTICES, Failure
from moorage.model.attempt import AttemptReason
from moorage.model.webhook import Notice
from moorage.store.errors import StoreError
from moorage.store.tables import events
from tests.simulation.virtual_time import now
from tests.simulation.world import run_in_world, simulated
from tests.support.services import deploy

DAY = 86400
DOWN = Failure("answered with status 503", 503)
SILENCE = object()


class Receiver:
    """It answers from `script`, and then as `usually`."""

    def __init__(self, *script, usually=None):
        self.script, self.usually = list(script), usually
        self.bodies, self.times = [], []

    async def receive(self, body):
        self.bodies.append(json.loads(body))
        self.times.append(now())
        answer = self.script.pop(0) if self.script else self.usually
        await asyncio.sleep(DAY if answer is SILENCE else 0.01)
        return answer

    @property
    def heard(self):
        return [f"{each['run']['name']} {each['event']}" for each in self.bodies if each["run"]]

    @property
    def gaps(self):
        return [round((b - a).total_seconds()) for a, b in pairwise(self.times)]


async def hook(world, *script, on=None, **options):
    url = f"http://127.0.0.1/hunter2/{len(world.receivers)}"
    world.receivers[url] = Receiver(*script, **options)
    await world.change(webhooks.save, url, on, world.store.vault)
    return world.receivers[url]


async def webhook_events(world):
    query = events.select().order_by(events.c.recorded_at)
    rows = await world.store.database.read(lambda connection: connection.execute(query).all())
    return [row.message for row in rows if row.message.startswith("Webhook")]


async def findings(world):
    found = await check_up(world.control, world.caller.project.id, by_admin=False)
    return [(each.level, each.message) for each in found if each.subject == "webhook"]


def waiting(world):
    return world.state.outboxes[world.caller.project.id]


HOURLY = {"schedule": {"cron": "30 * * * *"}}
LIVES = {
    "done": ("true", {}, ["started", "finished"]),
    "failed": ("exit 3", {}, ["started", "failed"]),
    "never placed": ("true", {"resources": {"gpu": 8}}, ["failed"]),
    "past its limit": ("sleep 99", {"max_duration": 5}, ["started", "failed"]),
    "only the last try fails": (
        "exit 3",
        {"retry": {"on_events": ["error"], "duration": 20}},
        ["started", "started", "failed"],
    ),
    "each time on a schedule": ("true", HOURLY, ["started", "finished"] * 2),
    "each failure on a schedule": ("exit 3", HOURLY, ["started", "failed"] * 2),
    "no room on a schedule": ("true", HOURLY | {"resources": {"gpu": 8}}, ["failed"] * 2),
}


@pytest.mark.parametrize(("command", "fields", "expected"), LIVES.values(), ids=list(LIVES))
def test_what_a_task_gives_notice_of(command, fields, expected):
    async def scenario(world):
        await world.start_server()
        receiver = await hook(world)
        await world.submit("train", command, **fields)
        await world.pass_time(7200)
        assert [each["event"] for each in receiver.bodies] == expected
        assert waiting(world) == []

    run_in_world(scenario)


@simulated
async def test_the_payload_has_only_the_chosen_events_and_forges_nothing_in_slack(world):
    receiver = await hook(world, on=["failed"])
    run = await world.submit("train", "sleep 99")
    await world.pass_time(1)
    (attempt,) = world.state.attempts_of(run)
    words = "<!channel> @here & <http://127.0.0.1|mend\nit>"
    reason = AttemptReason.EXITED_WITH_ERROR
    await world.write(lifecycle.attempt_ended, attempt.id, reason, now(), words, 3)
    (notice,) = waiting(world)
    await world.pass_time(1)
    assert receiver.bodies == [
        {
            "id": notice.id,
            "event": "failed",
            "time": notice.created_at.isoformat(),
            "project": "main",
            "run": {
                "id": run.id,
                "name": "train",
                "type": "task",
                "sweep": None,
                "user": "admin",
                "status": "failed",
                "cause": "it exited with status 3: <!channel> @here & <http://127.0.0.1|mend it>",
                "exit_status": 3,
            },
            "text": 'Run "train" (admin, project main) failed: it exited with status 3:'
            " &lt;!channel&gt; @\u200bhere &amp; &lt;http://127.0.0.1|mend it&gt;.",
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
    ]


@simulated
async def test_a_service_starts_once_however_often_it_sleeps(world):
    receiver = await hook(world)
    await deploy(world, replicas="0..1", scaling={"metric": "rps", "target": 1})
    for _ in range(2):
        await world.request("web")
        await world.pass_time(1800)
        assert await world.statuses("web") == ["pending"]
    await world.stop("web")
    await world.pass_time(1)
    assert [each["text"] for each in receiver.bodies] == [
        'Run "web" (admin, project main) started.',
        'Run "web" (admin, project main) was stopped.',
    ]


@simulated
async def test_each_preemption_is_told_once(world):
    await world.add_fleet("lab", 1, gpus=1, queue={"preemption": True})
    receiver = await hook(world, on=["started", "preempted"])
    await world.submit("low", "sleep 999", resources={"gpu": 1})
    for name in ("one", "two"):
        await world.pass_time(30)
        await world.submit(name, resources={"gpu": 1}, priority=5)
    await world.pass_time(30)
    assert receiver.heard == [
        *("low started", "low preempted", "one started"),
        *("low started", "low preempted", "two started", "low started"),
    ]
    assert receiver.bodies[1]["run"]["cause"] == 'Run "one", of priority 5, needs its room'


@simulated
async def test_a_run_that_is_preempted_and_placed_again_in_one_transaction(world):
    await world.add_cloud()
    receiver = await hook(world)
    run = await world.submit("low", "sleep 999")

    def preempt(tx):
        lifecycle.preempt(tx, tx.state.runs[run.id], by=run)
        assert tx.state.runs[run.id].reason is None

    for _ in range(2):
        await world.write(preempt)
    await world.pass_time(1)
    assert receiver.heard == ["low preempted"] * 2


@simulated
async def test_a_sweep_tells_as_a_whole_and_its_members_only_of_their_own_failures(world):
    receiver = await hook(world)
    await world.submit("grid", "sleep 9", matrix={"N": [1, 2, 3]}, max_parallel=1)
    await world.submit("next", matrix={"N": [1, 2]}, after=["grid"])
    await world.pass_time(10)
    (attempt,) = world.replicas("grid_1")
    await world.write(lifecycle.attempt_lost, attempt.id, AttemptReason.UNREACHABLE, "")
    await world.pass_time(60)
    assert [(each["text"], each["run"]["sweep"]) for each in receiver.bodies] == [
        ('Sweep "grid" (admin, project main) started.', None),
        ('Run "grid_1" (admin, project main) failed: it was lost with its host.', "grid"),
        ('Sweep "grid" (admin, project main) failed: not all of its members are done.', None),
        ('Sweep "next" (admin, project main) failed: it comes after "grid", which failed.', None),
    ]


def later(seconds):
    return Failure("answered with status 429", 429, seconds)


PACES = {
    "doubles up to five minutes": ([DOWN] * 11, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]),
    "waits as asked": ([later(90)], [90]),
    "but an hour at most": ([later(float("inf"))], [3600]),
    "and no less than it would": ([DOWN, later(-5)], [1, 2]),
    "waits ten seconds for an answer": ([SILENCE], [11]),
}


@pytest.mark.parametrize(("script", "gaps"), PACES.values(), ids=list(PACES))
def test_the_pace_of_tries_and_that_no_notice_overtakes_another(script, gaps):
    async def scenario(world):
        await world.start_server()
        receiver = await hook(world, *script)
        await world.submit("train")
        await world.pass_time(4000)
        assert receiver.heard == ["train started"] * (len(script) + 1) + ["train finished"]
        assert receiver.gaps == [*gaps, 0]

    run_in_world(scenario)


@pytest.mark.parametrize("milliseconds", range(0, 42, 3))
def test_a_crash_at_any_moment_loses_no_notice_and_a_repeat_is_the_same(milliseconds):
    async def scenario(world):
        await world.start_server()
        receiver = await hook(world)
        await world.submit("train")
        await world.pass_time(milliseconds / 1000)
        await world.crash_server()
        await world.start_server(settle_seconds=60)
        first = {each["id"]: each for each in receiver.bodies}
        assert [each["event"] for each in first.values()] == ["started", "finished"]
        assert all(each == first[each["id"]] for each in receiver.bodies)

    run_in_world(scenario)


@simulated
async def test_a_restart_repeats_what_was_unanswered_and_respects_retry_after(world):
    receiver = await hook(world, SILENCE, later(600))
    await world.submit("train")
    for _ in range(3):
        await world.pass_time(5)
        await world.crash_server()
        await world.start_server(settle_seconds=0)
    await world.pass_time(700)
    assert receiver.heard == ["train started"] * 3 + ["train finished"]
    assert receiver.gaps == [5, 600, 0]


@simulated
async def test_a_command_that_is_taken_back_gives_no_notice(world):
    receiver = await hook(world, on=["finished", "failed"])
    run = await world.submit("train", "sleep 99", **HOURLY)

    def stop_and_fail(tx):
        lifecycle.stop(tx, tx.state.runs[run.id], abort=True)
        raise StoreError("no")

    with pytest.raises(StoreError):
        await world.write(stop_and_fail)
    world.plan("other", resources={"gpu": 8})
    await world.pass_time(1)
    assert receiver.heard == []


@simulated
async def test_a_silent_receiver_holds_up_neither_runs_nor_another_project(world):
    silent = await hook(world, usually=SILENCE)
    await world.submit("ours")
    await world.act_as("admin", "other")
    await world.add_fleet("lab", 1)
    lively = await hook(world)
    await world.submit("theirs")
    await world.pass_time(1)
    assert (silent.heard, lively.heard) == (["ours started"], ["theirs started", "theirs finished"])
    assert world.state.runs == {}


@simulated
async def test_it_gives_up_after_a_day_on_what_is_that_old_and_says_so(world):
    receiver = await hook(world, usually=later(3600))
    await world.submit("old")
    await world.pass_time(DAY / 2)
    await world.submit("new")
    await world.pass_time(DAY / 2 + 60)
    assert (await webhook_events(world))[1:] == [
        "Webhook gave up on 2 notices from 2030-01-01 00:00:01 UTC:"
        " 127.0.0.1 answered with status 429, after 1d of trying"
    ]
    assert await findings(world) == [
        ("failure", "127.0.0.1 answered with status 429. Waiting: 2 notices."),
        ("warning", "It has given up on 2 notices."),
    ]
    receiver.usually, receiver.bodies = None, []
    await webhooks.try_out(world.control, world.caller, world.post)
    await world.change(webhooks.save, None, None, world.store.vault)
    await world.pass_time(1)
    assert receiver.heard == ["new started", "new finished"]
    assert [level for level, _ in await findings(world)] == ["ok"]


@simulated
async def test_a_notice_that_is_rejected_does_not_hold_up_the_next(world):
    receiver = await hook(world, *[Failure("answered with status 400", 400)] * 5)
    await world.submit("train")
    await world.pass_time(60)
    assert receiver.heard == ["train started"] * 5 + ["train finished"]
    assert (await webhook_events(world))[1].endswith("status 400, after 5 tries")


def test_a_full_outbox_loses_its_oldest():
    async def scenario(world):
        await world.start_server()
        await hook(world, usually=SILENCE)
        project_id, at = world.caller.project.id, now() - timedelta(seconds=1)
        old = [Notice(str(num), project_id, num, at, "{}") for num in range(MOST_NOTICES)]
        await world.write(lambda tx: list(map(tx.add, old)))
        await world.submit("train", resources={"gpu": 8})
        await world.pass_time(30)
        assert waiting(world)[:-1] == old[1:]
        assert (await webhook_events(world))[1].endswith("UTC: at most 10,000 may wait")

    run_in_world(scenario)


@simulated
async def test_what_waits_goes_to_a_new_url_and_not_to_a_new_webhook(world):
    await hook(world, usually=later(3600))
    await world.submit("first")
    await world.pass_time(5)
    moved = await hook(world, None, SILENCE)
    await world.pass_time(1)
    await world.change(webhooks.delete)
    fresh = await hook(world)
    await world.submit("second")
    await world.pass_time(60)
    assert moved.heard == ["first started", "first finished"]
    assert fresh.heard == ["second started", "second finished"]
    assert await findings(world) == [
        ("ok", "127.0.0.1 last took a notice at 2030-01-01 00:00:07 UTC. Waiting: 0 notices.")
    ]
    assert (await webhook_events(world))[2] == "Webhook to 127.0.0.1 deleted, with 1 notice unsent"


@simulated
async def test_it_goes_with_its_project(world):
    await world.act_as("admin", "other")
    receiver = await hook(world, usually=SILENCE)
    await world.submit("train")
    await world.pass_time(1)
    await world.write(projects.delete, world.caller.user, ["other"])
    await world.crash_server()
    await world.start_server(settle_seconds=60)
    assert receiver.heard == ["train failed"]
    assert (world.state.webhooks, any(world.state.outboxes.values())) == ({}, False)


BAD_URLS = {
    "127.0.0.1/hunter2": "must begin with https://",
    "file:///hunter2": "must begin with https://",
    "http:///hunter2": "needs a valid host",
    "http://127.0.0.1:hunter2/": "needs a valid host",
    "http://127.0.0.1:0/hunter2": "needs a valid host",
    "http://[::1/hunter2": "needs a valid host",
    "http://127.0..1/hunter2": "needs a valid host",
    "http://127.0.0.1/hunter2\r\nA: b": "can't have spaces",
    "http://127.0.0.1/" + "hunter2" * 300: "at most 2,000 characters",
}


@simulated
async def test_a_bad_url_is_refused_without_being_quoted(world):
    for url, words in BAD_URLS.items():
        with pytest.raises(Refused, match=words) as refusal:
            await world.change(webhooks.save, url, None, world.store.vault)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(NotFound, match="has no webhook"):
        await world.change(webhooks.save, None, ["failed"], world.store.vault)
