"""A member who is no admin gets nothing of the server's own: its machine, files or keys."""

import pytest

from moorage.control import fleets, runs, volumes
from moorage.control.admission import admit
from moorage.control.errors import Refused
from moorage.control.plan import plan_offers
from moorage.model.repo import Repo
from moorage.model.run_spec import FileArchive, RepoData
from moorage.placement.listing import View
from moorage.spec.errors import SpecError
from moorage.spec.volume import CloudVolume, KubernetesVolume
from moorage.store.uploads import upload_id
from tests.simulation.cluster import node
from tests.simulation.world import simulated, task
from tests.support.services import SERVE, deploy

AIMS = {
    "as the only fleet": {},
    "by name": {"fleets": ["local"]},
    "by its instance": {"instances": ["local-0"]},
    "by its region": {"regions": ["local"]},
    "with a service": {"port": 8000},
}


@pytest.mark.parametrize("fields", AIMS.values(), ids=list(AIMS))
@simulated
async def test_they_cannot_run_on_local(world, fields):
    await world.act_as("ada")
    await world.submit("run", **fields)
    await world.pass_time(1)
    assert (await world.why("run")).details == (
        'fleet "local" runs jobs as the server\'s user, so only admins may use it',
    )
    (offers,) = plan_offers(world.state, world.caller, task("run", **fields), View()).offers
    assert (world.commands_run(), offers.total) == ([], 0)


@pytest.mark.parametrize("command", [fleets.drain, fleets.resume, fleets.trust])
@simulated
async def test_they_cannot_look_after_local(world, command):
    await world.act_as("ada")
    with pytest.raises(Refused, match="admin"):
        await world.change(command, "local", None)


UPDATES = {
    "commands": {"commands": ("mine",)},
    "variables": {"env": {"BASH_ENV": "/tmp/mine"}},
    "groups": {"groups": [{"commands": ["mine"], "replicas": 1}]},
}


@pytest.mark.parametrize("fields", UPDATES.values(), ids=list(UPDATES))
@simulated
async def test_they_cannot_put_their_code_into_an_admins_service(world, fields):
    await deploy(world)
    await world.act_as("ada")
    fields = dict(fields)
    with pytest.raises(Refused, match='"web"'):
        await deploy(world, *fields.pop("commands", ()), **fields)


@pytest.mark.parametrize("kind", [{}, {"port": 8000}], ids=["task", "service"])
@simulated
async def test_their_update_changes_neither_the_key_nor_the_repo_of_anothers_run(world, kind):
    before = (await world.submit("run", *SERVE, **kind)).spec
    await world.act_as("ada")
    theirs = {"ssh_key_pub": "ssh-ed25519 ADA", "repo_id": "private", "repo_dir": "~/.ssh"}
    update = task("run", *SERVE, priority=5, **kind)
    run = await world.change(runs.apply, update.model_copy(update=theirs), seen=None, force=True)
    assert run.spec == before.model_copy(update={"configuration": update.configuration})


FILE = {"identity_file": "~/.ssh/id_ed25519"}
LOGINS = {
    "a host's key file": FILE | {"ssh_key": None},
    "the public half alone": {"ssh_key": {"public": "a"}},
    "a jump host's key file": {"proxy_jump": FILE | {"hostname": "gate", "user": "root"}},
}


@pytest.mark.parametrize("name", ["lab", "new"])
@pytest.mark.parametrize("login", LOGINS.values(), ids=list(LOGINS))
@simulated
async def test_their_fleet_borrows_neither_the_servers_keys_nor_stored_ones(world, login, name):
    await world.add_fleet("lab", 1)
    await world.act_as("ada")
    with pytest.raises(SpecError, match='needs "ssh_key" with its private part'):
        await world.apply_fleet(name, ["lab0"], ssh_config=login)


@simulated
async def test_another_projects_host_is_neither_taken_over_nor_named(world):
    await world.add_fleet("private", 1)
    await world.submit("run", "sleep 900")
    await world.act_as("ada", "other")
    await world.apply_fleet("mine", ["private0"])
    assert world.instances("mine")[0]["status_message"].startswith(
        "private0 is the same machine as an instance of another project."
    )
    for aim in ({"fleets": ["main/private"]}, {"instances": ["private-0"]}):
        with pytest.raises(SpecError, match="there is no"):
            await world.submit("intruder", **aim)
    assert len(world.machines["private0"].live_jobs) == 1


@simulated
async def test_the_servers_variables_are_not_passed_on(world, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    await world.act_as("ada")
    with pytest.raises(SpecError, match="the client must fill it in"):
        await world.submit("run", env=["PRIVATE"])
    with pytest.raises(SpecError, match="the client must fill it in"):
        await world.add_fleet("lab", 1, env=["PRIVATE"])


@simulated
async def test_anothers_uploads_and_repos_are_not_theirs_to_name(world):
    admin, project = world.caller.user, world.caller.project
    sha256 = world.store.uploads.save(admin.id, b"private")
    await world.write(lambda tx: tx.add(Repo(project.id, admin.id, "repo", "remote", "a", None)))
    contents = {
        "file_archives": (FileArchive(id=upload_id(sha256), path="a"),),
        "repo_code_hash": sha256,
        "repo_id": "repo",
        "repo_data": RepoData(repo_type="remote"),
    }
    spec = task("run").model_copy(update=contents)
    admit(world.state, world.store.uploads, world.caller, spec, planning=False)
    await world.act_as("ada")
    with pytest.raises(SpecError) as refusal:
        admit(world.state, world.store.uploads, world.caller, spec, planning=False)
    assert [each.message.partition(" never ")[2] for each in refusal.value.problems] == [
        "uploaded, or has expired",
        "initialized",
        "uploaded",
    ]


@pytest.mark.parametrize(("user", "is_trusted"), [("admin", True), ("ada", False)])
@simulated
async def test_only_an_admins_clone_may_use_the_servers_git_logins(world, user, is_trusted):
    cluster = await world.add_cluster(node("a"))
    await world.act_as(user)
    ids = (world.caller.project.id, world.caller.user.id, "repo")
    await world.write(lambda tx: tx.add(Repo(*ids, "remote", "a", None)))
    repo = {"repo_id": "repo", "repo_data": RepoData(repo_type="remote")}
    spec = task("run", "sleep 900").model_copy(update=repo)
    await world.change(runs.apply, spec, seen=None, force=True)
    await world.pass_time(1)
    assert [job.launch.checkout.is_trusted for job in cluster.live_jobs] == [is_trusted]


ADOPTIONS = {
    "a claim": KubernetesVolume(backend="kubernetes", region="lab", claim_name="servers-data"),
    "a disk": CloudVolume(backend="aws", region="east", volume_id="vol-0"),
}


@pytest.mark.parametrize("volume", ADOPTIONS.values(), ids=list(ADOPTIONS))
@simulated
async def test_they_cannot_adopt_a_volume(world, volume):
    await world.add_cluster(node("a"))
    await world.add_cloud()
    await world.act_as("ada")
    with pytest.raises(Refused, match="admin"):
        await world.change(volumes.create, volume)
