"""Who may do what, over real HTTP and SSH."""

import asyncio
import shlex
import uuid
from contextlib import ExitStack, closing, suppress

import pytest

from moorage.client.errors import Refused
from tests.server.access.office import SOME_DAY, UPGRADE, Office, Person, new_key
from tests.server.proxy.real import read_reply
from tests.support.shell import PATIENCE_SECONDS, until

pytestmark = pytest.mark.xdist_group("access")


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """Project `main` has the service `web` on `local`, and project `team` has no fleet."""
    with closing(Office(tmp_path_factory.mktemp("office"))) as office:
        office.serve("web")
        office.project("team").accounts.create_project()
        office.project("other").accounts.create_project()
        office.wait_for("web")
        yield office


@pytest.fixture(scope="module")
def people(office):
    """By what each is to `team`. The owner is an ordinary user, whose things the others ask for."""
    roles = {"user": "user", "owner": "user", "manager": "manager", "admin": "admin"}
    return {
        "nobody": Person(office, "nobody", "", "team"),
        "outsider": office.hire("outsider", "other", "admin"),
        **{name: office.hire(f"the-{name}", "team", role) for name, role in roles.items()},
        "root": office.project("team"),
    }


ROOT = {"root"}
ADMINS = ROOT | {"admin"}
MANAGERS = ADMINS | {"manager"}
MEMBERS = MANAGERS | {"user", "owner"}
USERS = MEMBERS | {"outsider"}
ANYONE = USERS | {"nobody"}
OWNER = {"owner"}

P = "/api/project/{project}"
NO_ID = str(uuid.UUID(int=1, version=4))
TASK = {"type": "task", "commands": ["true"], **SOME_DAY}
SPEC = {"run_spec": {"configuration": TASK}}
THEIRS = {"run_name": "theirs"}
FLEET = {"spec": {"configuration": {"type": "fleet", "name": "f", "nodes": "0.."}}}
HOSTS = {"name": "none", "instance_nums": [0]}
OUTPUT = {"job_submission_id": NO_ID, **THEIRS}
VOLUME = {"type": "volume", "backend": "aws", "region": "r", "size": "1GB"}
FORM = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\na\r\n--x--\r\n'
STAFF = [
    {"username": "admin", "project_role": "admin"},
    {"username": "the-admin", "project_role": "admin"},
    {"username": "the-manager", "project_role": "manager"},
    {"username": "the-owner", "project_role": "user"},
    {"username": "the-user", "project_role": "user"},
]

# Who gets past the checks of access, and a request. It may then be refused for what it asks.
ROUTES = {
    "GET /healthcheck": (ANYONE, None),
    "GET /metrics": (ROOT, None),
    "POST /api/server/get_info": (USERS, None),
    "POST /api/users/list": (USERS, None),
    "POST /api/users/get_my_user": (USERS, None),
    "POST /api/users/get_ssh_access": (USERS, None),
    "POST /api/users/get_user": (ROOT | OWNER, {"username": "the-owner"}),
    "POST /api/users/create": (ROOT, {"username": "spare"}),
    "POST /api/users/update": (ROOT, {"username": "the-user", "global_role": "user"}),
    "POST /api/users/refresh_token": (ROOT, {"username": "spare"}),
    "POST /api/users/revoke_token": (ROOT, {"username": "spare"}),
    "POST /api/users/delete": (ROOT, {"users": ["admin"]}),
    "POST /api/projects/list": (USERS, None),
    "POST /api/projects/create": (ROOT, {"project_name": "team"}),
    "POST /api/projects/delete": (ADMINS, {"projects_names": ["team"]}),
    "POST /api/projects/{project}/get": (MEMBERS, None),
    "POST /api/projects/{project}/update": (ADMINS, {"is_public": False}),
    "POST /api/projects/{project}/set_members": (MANAGERS, {"members": STAFF}),
    "POST /api/projects/{project}/add_members": (MANAGERS, {"members": STAFF[-1:]}),
    "POST /api/projects/{project}/remove_members": (MANAGERS, {"usernames": ["spare"]}),
    "POST /api/runs/list": (MEMBERS, {"project_name": "team"}),
    "POST /api/fleets/list": (MEMBERS, {"project_name": "team"}),
    "POST /api/instances/list": (MEMBERS, {"project_names": ["team"]}),
    "POST /api/volumes/list": (MEMBERS, {"project_name": "team"}),
    "POST /api/events/list": (MEMBERS, {"project_name": "team"}),
    "POST /api/files/upload_archive": (USERS, FORM),
    f"POST {P}/runs/get": (MEMBERS, THEIRS),
    f"POST {P}/runs/why": (MEMBERS, THEIRS),
    f"POST {P}/runs/watch": (MEMBERS, THEIRS | {"last_processed_at": "2020-01-01T00:00"}),
    f"POST {P}/runs/get_plan": (MEMBERS, SPEC),
    f"POST {P}/runs/apply": (MEMBERS, {"plan": SPEC, "force": False}),
    f"POST {P}/runs/check": (MEMBERS, SPEC),
    f"POST {P}/runs/parse": (MEMBERS, {"text": "type: task"}),
    f"POST {P}/runs/retry": (OWNER, THEIRS),
    f"POST {P}/runs/stop": (MANAGERS | OWNER, {"runs_names": ["theirs"], "abort": True}),
    f"POST {P}/runs/delete": (MANAGERS | OWNER, {"runs_names": ["theirs"]}),
    f"POST {P}/logs/poll": (MEMBERS, OUTPUT),
    f"POST {P}/logs/stream": (MEMBERS, OUTPUT),
    f"GET {P}/metrics/job/{{run_name}}": (MEMBERS, None),
    f"GET {P}/sessions/exec": (ADMINS | OWNER, None),
    f"GET {P}/sessions/connect": (ADMINS | OWNER, None),
    f"GET {P}/sessions/hold": (ADMINS | OWNER, None),
    f"POST {P}/fleets/list": (MEMBERS, None),
    f"POST {P}/fleets/get": (MEMBERS, HOSTS),
    f"POST {P}/fleets/get_plan": (MANAGERS, FLEET),
    f"POST {P}/fleets/apply": (MANAGERS, {"plan": FLEET, "force": False}),
    f"POST {P}/fleets/delete": (MANAGERS, {"names": ["none"]}),
    f"POST {P}/fleets/delete_instances": (MANAGERS, HOSTS),
    f"POST {P}/fleets/drain": (MANAGERS, HOSTS),
    f"POST {P}/fleets/resume": (MANAGERS, HOSTS),
    f"POST {P}/fleets/trust": (MANAGERS, HOSTS),
    f"POST {P}/gpus/list": (MEMBERS, SPEC),
    f"POST {P}/volumes/list": (MEMBERS, None),
    f"POST {P}/volumes/get": (MEMBERS, {"name": "none"}),
    f"POST {P}/volumes/create": (MEMBERS, {"configuration": VOLUME}),
    f"POST {P}/volumes/delete": (MEMBERS, {"names": ["none"]}),
    f"POST {P}/secrets/list": (MEMBERS, None),
    f"POST {P}/secrets/get": (ADMINS, {"name": "KEY"}),
    f"POST {P}/secrets/create_or_update": (ADMINS, {"name": "KEY", "value": "hunter2"}),
    f"POST {P}/secrets/delete": (ADMINS, {"secrets_names": ["none"]}),
    f"POST {P}/webhook/get": (MEMBERS, None),
    f"POST {P}/webhook/set": (ADMINS, {"url": "none"}),
    f"POST {P}/webhook/test": (ADMINS, None),
    f"POST {P}/webhook/delete": (ADMINS, None),
    f"POST {P}/repos/init": (MEMBERS, {"repo_id": "r", "repo_info": {"repo_type": "virtual"}}),
    f"POST {P}/repos/get": (MEMBERS, {"repo_id": "r", "include_creds": True}),
    f"POST {P}/repos/upload_code": (MEMBERS, FORM),
    f"POST {P}/costs/get": (MEMBERS, {}),
    f"POST {P}/usage/get": (MEMBERS, {"times": ["2020-01-01T00:00", "2021-01-01T00:00"]}),
    f"POST {P}/queue/get": (MEMBERS, {}),
    f"POST {P}/capacity/get": (MEMBERS, {}),
    f"POST {P}/watch": (MEMBERS, {}),
    f"POST {P}/console/invite": (MEMBERS, {}),
    "POST /api/console/get_addresses": (USERS, {}),
    "POST /api/console/redeem": (ANYONE, {"code": "none"}),
    f"POST {P}/doctor": (MEMBERS, None),
}


def test_every_route_has_a_row(office):
    paths = office.ask("GET /openapi.json").json["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == set(ROUTES)


@pytest.mark.parametrize("route", ROUTES)
def test_who_may_use(route, people):
    allowed, body = ROUTES[route]
    line = route.format(project="team", run_name="theirs")
    headers = ["Content-Type: multipart/form-data; boundary=x"] * (body is FORM)
    if "/sessions/" in route:
        line, headers = f"{line}?run_name=theirs&port=1", UPGRADE

    def outcome(person):
        if person.name == "nobody" or route.endswith("/stop"):
            people["owner"].submit("theirs", **SOME_DAY)
        reply = person.ask(line, body, *headers)
        if reply.status == 403:
            return reply.json["detail"][0]["code"]
        assert reply.status in (200, 400), reply.body
        is_hidden = reply.status == 400 and reply.cause[1].startswith(
            ('There is no project "team"', "There is no user")
        )
        return "hidden" if is_hidden else "allowed"

    def expected(name):
        if name in allowed or name == "nobody":
            return "allowed" if name in allowed else "invalid_credentials"
        is_hidden = route.endswith("get_user") or (name == "outsider" and allowed != ROOT)
        return "hidden" if is_hidden else "forbidden"

    assert {name: outcome(each) for name, each in people.items()} == {
        name: expected(name) for name in people
    }


PROXIED = {
    "a path": ("GET /proxy/services/team/closed/", "here", ()),
    "a WebSocket": ("GET /proxy/services/team/closed/", "here", UPGRADE),
    "a host name": ("GET /", "closed.team.apps.test", ()),
    "models": ("GET /proxy/models/team/models", "here", ()),
    "chat": ("POST /proxy/models/team/chat/completions", "here", ()),
}


@pytest.mark.parametrize(("line", "host", "headers"), PROXIED.values(), ids=list(PROXIED))
def test_who_may_use_the_proxy(office, people, line, host, headers):
    people["owner"].submit("closed", type="service", port=80, model="m", **SOME_DAY)
    replies = {n: office.ask(line, p.header, *headers, host=host) for n, p in people.items()}
    assert {name for name, reply in replies.items() if reply.status != 403} == MEMBERS


async def test_who_may_use_ssh(office, people):
    people["owner"].submit("theirs", **SOME_DAY)
    keys = {name: each.ssh_key() if each.token else new_key() for name, each in people.items()}
    barred = 'Only "the-owner" and the project\'s admins may enter run "theirs".'
    let_in = 'Run "theirs" is not running: pending. See: moorage why theirs'
    assert {name: await office.ssh_answer("team.theirs", key) for name, key in keys.items()} == {
        "nobody": None,
        "outsider": 'There is no project "team".',
        **dict.fromkeys(MEMBERS, barred),
        **dict.fromkeys(ADMINS | OWNER, let_in),
    }


@pytest.mark.parametrize("status", ["running", "submitted"])
async def test_a2_an_outsider_learns_nothing_from_a_runs_name_and_ids(office, people, status):
    outsider, root = people["outsider"], office.root
    name = "web"
    if status == "submitted":
        name = "waiting"
        root.submit(name, retry=True, resources={"cpu": 9999})
    run = root.api.get_run(name)
    ids = (name, run["id"], run["latest_job_submission"]["id"])
    fleet_id = root.api.get_fleet("local")["id"]

    async def answers(project, name, run_id, job_id, fleet_id):
        at, job = f"/api/project/{project}", {"run_name": name, "job_submission_id": job_id}
        requests = [
            *((f"POST {at}/runs/{verb}", {"run_name": name}) for verb in ("get", "why", "retry")),
            *((f"POST {at}/runs/{verb}", {"id": run_id}) for verb in ("get", "why")),
            (f"POST {at}/runs/watch", {"id": run_id, "last_processed_at": "2999-01-01T00:00"}),
            (f"POST {at}/runs/stop", {"runs_names": [name], "abort": True}),
            (f"POST {at}/runs/delete", {"runs_names": [name]}),
            (f"POST {at}/logs/poll", job),
            (f"POST {at}/logs/poll", job | {"diagnose": True}),
            (f"POST {at}/logs/stream", job | {"follow": True}),
            (f"POST {at}/fleets/get", {"id": fleet_id}),
            (f"GET {at}/metrics/job/{name}",),
            *(
                (f"GET {at}/sessions/{kind}?run_name={name}&port=1", None, *UPGRADE)
                for kind in ("exec", "connect", "hold")
            ),
            (f"GET /proxy/services/{project}/{name}/",),
            ("POST /api/events/list", {"within_runs": [run_id]}),
            ("POST /api/instances/list", {"fleet_ids": [fleet_id]}),
        ]
        replies = [outsider.ask(*request) for request in requests]
        # As in dstack, a listing is empty, and a stop or a deletion passes over an unknown name.
        assert {each.body for each in replies if each.status // 100 != 4} <= {b"[]", b"null"}
        said = [str(each[::2]) for each in replies]
        for username in (f"{project}.{name}", uuid.UUID(job_id).hex):
            said.append(await office.ssh_answer(username, outsider.ssh_key()))
        text = "\n".join(said).replace(uuid.UUID(job_id).hex, "ID")
        for each in (project, name, run_id, job_id, fleet_id):
            text = text.replace(each, "X")
        return text

    made_up = ("made-up", NO_ID, NO_ID, NO_ID)
    assert await answers("main", *ids, fleet_id) == await answers("nowhere", *made_up)
    assert await answers("other", *ids, fleet_id) == await answers("other", *made_up)
    listings = ("runs", "fleets", "instances", "volumes")
    assert [outsider.ask(f"POST /api/{each}/list").json for each in listings] == [[]] * 4
    assert root.api.get_run(name)["status"] == status


def test_nobody_but_a_global_admin_gets_onto_the_servers_machine(office):
    lead = office.hire("lead", "main", "admin")
    web = lead.api.get_run("web")["run_spec"]["configuration"]
    entry = lead.ask("GET /api/project/main/sessions/exec?run_name=web", None, *UPGRADE)
    assert entry.cause == (
        403,
        'Only global admins may enter run "web", which runs as the server\'s user.',
    )
    with pytest.raises(Refused, match="Stop it to change: commands"):
        lead.submit("web", **web | {"commands": ["id"]})
    with pytest.raises(Refused, match='Only global admins may manage fleet "local"'):
        lead.api.change_instances("drain", "local", None)
    kinds = ({}, {"fleets": ["local"]}, {"instances": ["local-0"]}, {"type": "service", "port": 80})
    for number, fields in enumerate(kinds):
        assert lead.submit(f"mine-{number}", **fields)["status"] == "failed"
        assert "only admins may use it" in lead.api.why(f"mine-{number}")["details"][0]


def demote_and_remove(accounts, name):
    accounts.remove_members(name)
    accounts.update_user(name, global_role="user")


ENDINGS = {
    "rotated": lambda accounts, name: accounts.rotate_token(name),
    "revoked": lambda accounts, name: accounts.revoke_token(name),
    "deactivated": lambda accounts, name: accounts.update_user(name, active=False),
    "deleted": lambda accounts, name: accounts.delete_user(name),
    "demoted": demote_and_remove,
}


def open_streams(office, stack, person, *, enters):
    """Returns once the server has begun each, but for the watch, which was asked for first."""
    run = person.api.get_run("web")
    watch = f'{{"id": "{run["id"]}", "last_processed_at": "2999-01-01T00:00", "timeout": 60}}'
    follow = f'{{"job_submission_id": "{run["latest_job_submission"]["id"]}", "follow": true}}'
    at, version = "/api/project/main", "Sec-WebSocket-Version: 13"
    handshake = (*UPGRADE[:2], "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==", version)
    requests = [
        (f"POST {at}/runs/watch", watch, ()),
        (f"POST {at}/logs/stream", follow, ()),
        (f"GET /proxy/services/main/web/hold/{person.name}", "", ()),
        ("GET /proxy/services/main/web/socket", "", handshake),
    ]
    port = person.ask("GET /proxy/services/main/web/port").json
    for route in ("exec", "connect", "hold") * enters:
        requests.append((f"GET {at}/sessions/{route}?run_name=web&port={port}", "", UPGRADE))
    sockets = []
    for line, body, headers in requests:
        headers = (*headers, "Content-Type: application/json", f"Content-Length: {len(body)}")
        sockets.append(sock := stack.enter_context(office.begin(line, person.header, *headers)))
        sock.sendall(body.encode())
        if body != watch:
            assert sock.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 101")
    return sockets[0], sockets[1:]


def await_end(sock):
    """Until it is closed, or gets a WebSocket's farewell. Or else it times out, and raises."""
    heard = b""
    with suppress(ConnectionResetError):
        while not heard.endswith(b"\x88\x02\x03\xe8") and (data := sock.recv(65536)):
            heard += data


@pytest.mark.parametrize("ending", ENDINGS)
async def test_what_is_open_ends_with_the_access(office, ending):
    boss = office.hire(f"boss-{ending}", "main", global_role="admin")
    key = boss.ssh_key()
    with ExitStack() as stack:
        watch, streams = open_streams(office, stack, boss, enters=True)
        async with office.ssh("main.web", key) as connection, asyncio.timeout(PATIENCE_SECONDS):
            shell = await connection.create_process("echo in; sleep 900")
            assert await shell.stdout.readline() == "in\n"
            ENDINGS[ending](office.root.accounts, boss.name)
            await connection.wait_closed()
        for stream in streams:
            await_end(stream)
        assert read_reply(watch).status in (400, 403)
    events = office.root.api.list_events({"project_name": "main"})
    entries = {each["message"] for each in events if each["actor_user"] == boss.name}
    assert entries >= {"Entered by SSH", "Entered by exec"}
    refusal = 'There is no project "main".' if ending == "demoted" else None
    assert await office.ssh_answer("main.web", key) == refusal
    state = "GET /proxy/services/main/web/state"
    until(lambda: boss.name not in office.root.ask(state).json["open"])


def test_a_members_streams_end_on_removal_and_nobody_elses_do(office):
    leaver, stayer = office.hire("leaver", "main"), office.hire("stayer", "main")
    with ExitStack() as stack:
        open_streams(office, stack, stayer, enters=False)
        watch, streams = open_streams(office, stack, leaver, enters=False)
        office.root.accounts.remove_members("leaver")
        for stream in streams:
            await_end(stream)
        assert read_reply(watch).cause == (400, 'There is no project "main".')
        state = "GET /proxy/services/main/web/state"
        until(lambda: stayer.ask(state).json["open"] == ["stayer"])


async def test_a_runs_own_key_goes_with_the_token_that_named_it(office):
    ann, key = office.hire("keyed", "other"), new_key()
    ann.submit("keyed", ssh_key_pub=key.export_public_key().decode(), **SOME_DAY)
    assert "is not running" in await office.ssh_answer("other.keyed", key)
    ann.accounts.rotate_token("keyed")
    assert await office.ssh_answer("other.keyed", key) is None
    office.project("other").api.stop_run("keyed")
    office.project("other").api.delete_run("keyed")


def test_history_outlasts_its_user_and_its_project(office):
    root = office.project("brief")
    root.accounts.create_project()
    temp = office.hire("temp", "brief", "admin")
    temp.submit("work", **SOME_DAY)
    temp.api.stop_run("work")
    temp.accounts.delete_project()
    with pytest.raises(Refused, match="There is no project"):
        temp.api.get_run("work")
    assert list(temp.api.list_events({})) == []
    root.accounts.delete_user("temp")

    assert ([run["user"] for run in root.api.list_runs()], root.api.get_costs()["total"]) == (
        ["temp"],
        0,
    )
    events = root.api.list_events({"project_name": "brief", "ascending": True})
    assert [
        (e["targets"][0]["name"], e["message"], e["actor_user"]) for e in events if e["actor_user"]
    ] == [
        ("brief", "Created", "admin"),
        ("temp", 'Added to project "brief" as admin', "admin"),
        ("work", "Submitted", "temp"),
        ("work", "Stop requested", "temp"),
        ("brief", "Deleted", "temp"),
    ]
    (latest,) = root.api.list_events({"include_target_types": ["user"]}, limit=1)
    assert (latest["message"], latest["targets"][0]["project_id"]) == ("Deleted", None)
    with pytest.raises(Refused, match="There is no project"):
        root.submit("late", **SOME_DAY)
    root.accounts.create_project()
    office.hire("temp", "brief")
    assert list(root.api.list_runs()) == []


def test_listings_are_paged(office, people):
    def names(**query):
        query |= {"name_pattern": "THE-", "return_total_count": True, "limit": 3}
        page = office.root.ask("POST /api/users/list", query).json
        return page["total_count"], [each["username"] for each in page["users"]], page["users"][-1]

    *first, last = names()
    *second, _ = names(prev_created_at=last["created_at"], prev_id=last["id"])
    assert (first, second) == ([4, ["the-admin", "the-manager", "the-owner"]], [4, ["the-user"]])
    assert [each["username"] for each in people["user"].accounts.list_users()] == ["the-user"]
    assert [each["name"] for each in office.root.ask("POST /api/instances/list").json] == [
        "local-0"
    ]


def test_a_new_user_pastes_one_command_and_can_rotate_the_token(office, fresh):
    said = office.ok("user", "create", "ann", "--project", "team", "--role", "manager").out
    (login,) = (shlex.split(line) for line in said.splitlines() if "project add" in line)
    fresh.ok(*login[1:])
    fresh.ok("user", "rotate", "-y")
    members = {m["user"]["username"]: m["project_role"] for m in fresh.json("member")["members"]}
    assert members["ann"] == "manager"
    assert Person(office, "ann", login[-1], "team").ask("POST /api/users/list").status == 403
    stored = b"".join(file.read_bytes() for file in office.home.data.glob("moorage.db*"))
    assert login[-1].encode() not in stored
    office.project("team").accounts.delete_user("ann")
