"""The rules for users, members and their things, on simulated hosts."""

import pytest

from moorage.backends.executor import Launch
from moorage.control import fleets, projects, runs, users, volumes
from moorage.control.checkup import check_up
from moorage.control.errors import Refused
from moorage.control.runs import Caller
from moorage.control.why import why
from moorage.model.account import Role, hash_token
from moorage.spec.fleet import Fleet
from moorage.spec.volume import KubernetesVolume
from tests.simulation.cluster import node
from tests.simulation.world import simulated, ssh_fleet, task
from tests.support.services import SERVE

USER, MANAGER, ADMIN = Role


async def staff(world, project="main"):
    """By name. The global admin is no member."""
    root, people = world.caller.user, {}
    if project != "main":
        await world.write(projects.create, root, project)
    roles = {"ann": USER, "bob": USER, "meg": MANAGER, "lead": ADMIN}
    for name in roles:
        people[name] = await world.write(users.create, root, name, f"token of {name}")
    await world.write(projects.set_members, root, project, list(roles.items()))
    found = world.state.project_named(project)
    return {name: Caller(user, found) for name, user in (people | {"root": root}).items()}


async def refusal(work):
    try:
        await work
    except Refused as error:
        return str(error)
    return None


def apply(world, caller, *arguments, **fields):
    return world.write(runs.apply, caller, task(*arguments, **fields), seen=None, force=True)


ADMINS_ONLY = 'Only admins of project "team" may add or remove its admins.'
NO_ADMIN = 'Project "team" would have no admin. Make another first.'
MEMBER_CHANGES = {
    "a manager promotes a user": ("meg", projects.add_members, [("ann", MANAGER)], None),
    "a manager makes no admin": ("meg", projects.add_members, [("meg", ADMIN)], ADMINS_ONLY),
    "nor demotes one": ("meg", projects.add_members, [("lead", USER)], ADMINS_ONLY),
    "nor removes one": ("meg", projects.remove_members, ["lead"], ADMINS_ONLY),
    "nor leaves one out": ("meg", projects.set_members, [("meg", MANAGER)], ADMINS_ONLY),
    "an admin makes another": ("lead", projects.add_members, [("ann", ADMIN)], None),
    "a user leaves": ("ann", projects.remove_members, ["ann"], None),
    "the last admin stays": ("lead", projects.remove_members, ["lead"], NO_ADMIN),
    "unless a global admin says": ("root", projects.remove_members, ["lead"], None),
    "nobody is listed twice": (
        "lead",
        projects.add_members,
        [("ann", USER), ("ann", ADMIN)],
        'User "ann" is listed twice.',
    ),
    "a stranger": ("lead", projects.add_members, [("an", USER)], 'There is no user "an".'),
}


@pytest.mark.parametrize(
    ("actor", "command", "members", "expected"), MEMBER_CHANGES.values(), ids=list(MEMBER_CHANGES)
)
@simulated
async def test_changing_members(world, actor, command, members, expected):
    people = await staff(world, "team")
    assert await refusal(world.write(command, people[actor].user, "team", members)) == expected


@simulated
async def test_anyone_may_join_a_public_project_but_only_as_a_user(world):
    people = await staff(world)
    ann, root = people["ann"].user, people["root"].user
    await world.write(projects.create, root, "open", is_public=True)
    assert await refusal(world.write(projects.add_members, ann, "open", [("ann", ADMIN)]))
    joined = await world.write(projects.add_members, ann, "open", [("ann", USER)])
    assert world.state.members[joined.id][ann.id].role is USER


LAST = '"admin" is the last global admin who can log in. Make another first.'
LOCKOUTS = {
    "demoted": (users.update, {"is_admin": False}),
    "deactivated": (users.update, {"is_active": False}),
    "revoked": (users.set_token, {"token": None}),
}


@pytest.mark.parametrize(("command", "fields"), LOCKOUTS.values(), ids=list(LOCKOUTS))
@simulated
async def test_the_last_admin_is_not_locked_out(world, command, fields):
    root = world.caller.user
    assert await refusal(world.write(command, root, "admin", **fields)) == LAST
    await world.write(users.create, root, "second", "another token", is_admin=True)
    assert await refusal(world.write(command, root, "admin", **fields)) is None


@simulated
async def test_a_restart_revives_no_rotated_token_and_a_new_one_lets_the_admin_in(world):
    def valid():
        tokens = ("token", "rotated", "new")
        return [each for each in tokens if world.state.user_with(hash_token(each))]

    second = await world.write(users.create, world.caller.user, "second", "s", is_admin=True)
    await world.write(users.set_token, second, "admin", "rotated")
    await world.crash_server()
    await world.start_server()
    assert valid() == ["rotated"]
    await world.write(users.update, second, "admin", is_admin=False, is_active=False)
    await world.crash_server()
    await world.start_server(token="new")
    assert (valid(), world.caller.user.is_admin) == (["new"], True)


@simulated
async def test_a_request_under_way_is_overtaken_by_a_revocation(world):
    people = await staff(world)
    await world.write(users.set_token, people["root"].user, "ann", None)
    assert await refusal(apply(world, people["ann"], "late")) == "The token is no longer valid."


@simulated
async def test_what_is_in_use_is_not_deleted(world):
    people = await staff(world, "team")
    root = people["root"].user
    await apply(world, people["ann"], "waits", retry=True)
    assert await refusal(world.write(projects.delete, root, ["team"])) == (
        'Project "team" still has 1 unfinished run. Stop or delete those first.'
    )
    assert await refusal(world.write(users.delete, root, ["bob", "ann"])) == (
        'User "ann" has 1 unfinished run, such as "waits" in project "team". Stop that first.'
        " To shut them out now: moorage user revoke ann"
    )
    assert world.state.user_named("bob")


NOT_THEIRS = (
    'Only "ann" and the project\'s managers and admins may change run "web" while it is active.'
    " Give yours another name."
)
CODE = 'Run "web" is active. Stop it to change: env.'
UPDATES = {
    "its owner changes anything": ("ann", {"env": ["A=1"]}, None),
    "another user nothing": ("bob", {"priority": 1}, NOT_THEIRS),
    "a manager its scale and priority": ("meg", {"priority": 1, "replicas": 2}, None),
    "but not what it runs": ("meg", {"env": ["A=1"]}, CODE),
    "nor does a global admin": ("root", {"env": ["A=1"]}, CODE),
}


@pytest.mark.parametrize(("actor", "fields", "expected"), UPDATES.values(), ids=list(UPDATES))
@simulated
async def test_updating_a_service(world, actor, fields, expected):
    people = await staff(world)
    await world.add_fleet("lab", 2)
    await apply(world, people["ann"], "web", *SERVE, port=8000)
    update = apply(world, people[actor], "web", *SERVE, port=8000, **fields)
    assert await refusal(update) == expected


@simulated
async def test_deleting_a_name_leaves_other_peoples_runs(world):
    people = await staff(world)
    for name in ("ann", "bob"):
        await apply(world, people[name], "train")
        await world.pass_time(1)
    await world.control.delete_runs(people["bob"], ["train"])
    assert (await world.record("train")).run.user_id == people["ann"].user.id
    assert "may delete run" in await refusal(world.control.delete_runs(people["bob"], ["train"]))


@simulated
async def test_a_demoted_admins_waiting_run_stays_off_the_servers_machine(world):
    boss = await world.write(users.create, world.caller.user, "boss", "b", is_admin=True)
    await world.submit("first", "sleep 10", resources={"cpu": 2})
    await apply(world, Caller(boss, world.caller.project), "second", resources={"cpu": 2})
    assert await world.statuses("second") == ["submitted"]
    await world.write(users.update, world.caller.user, "boss", is_admin=False)
    await world.pass_time(20)
    assert (await world.statuses("second"), world.commands_run()) == (["failed"], ["first"])


@simulated
async def test_a_volume_is_its_owners_and_only_a_global_admin_adopts_one(world):
    def create(name, **fields):
        volume = {"type": "volume", "backend": "kubernetes", "region": "lab", "name": "data"}
        return world.write(volumes.create, people[name], KubernetesVolume(**volume, **fields))

    await world.add_cluster(node("a"))
    people = await staff(world)
    assert "Only global admins" in await refusal(create("lead", claim_name="theirs"))
    await create("ann", size="1GB")
    assert [
        await refusal(world.write(volumes.delete, people[n], ["data"])) for n in ("bob", "meg")
    ] == [
        'Only "ann" and the project\'s managers and admins may delete volume "data".',
        None,
    ]


@simulated
async def test_another_projects_runs_and_hosts_go_unnamed(world):
    world.projects_of["lab"].add("team")
    await world.add_cluster(node("a"))
    await world.add_fleet("lab", 1)
    await world.submit("secret-plan", "sleep 900", resources={"gpu": 1})
    world.machines["lab0"].begin(Launch("stray", ("sleep 900",)))
    team = (await staff(world, "team"))["lead"]
    for fleet in (ssh_fleet("same", ["lab0"]), Fleet(name="pods", nodes="0..")):
        await world.write(fleets.apply, team, fleet, world.store.vault, seen=None, force=True)
    await apply(world, team, "mine", resources={"gpu": 1}, fleets=["pods"])
    await world.pass_time(2)

    details = why(await world.control.find_run(team, name="mine"), world.control).details
    assert "(a run of another project holds 1)" in details[-1]
    findings = await check_up(world.control, team.project.id, by_admin=False)
    troubles = {
        f.subject: f.message for f in findings if f.level != "ok" and f.subject != "storage"
    }
    assert list(troubles) == ["same-0"]
    assert "the same machine as an instance of another project" in troubles["same-0"]
