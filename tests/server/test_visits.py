from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from moorage.control.errors import Refused
from moorage.model.account import Project, User
from moorage.model.job import jobs_of
from moorage.model.ports import ports_of
from moorage.model.run_spec import RunSpec
from moorage.server.visits import check_entry

NOW = datetime(2026, 1, 1, tzinfo=UTC)
USERS = {name: User(name, name, "", name == "root", NOW) for name in ("ann", "bob", "lead", "root")}
REFUSAL = 'Only "ann" and the project\'s admins may enter run "train".'
ENTRIES = {
    "the run's owner": ("ann", None),
    "the project's owner": ("lead", None),
    "an admin": ("root", None),
    "anyone else": ("bob", REFUSAL),
}


@pytest.mark.parametrize(("name", "expected"), ENTRIES.values(), ids=list(ENTRIES))
def test_who_may_enter(name, expected):
    state = SimpleNamespace(users=USERS, projects={"p": Project("p", "main", "lead", NOW)})
    run = SimpleNamespace(name="train", user_id="ann", project_id="p")
    try:
        answer = check_entry(SimpleNamespace(state=state), USERS[name], run)
    except Refused as error:
        answer = str(error)
    assert answer == expected


def test_each_job_has_the_ports_of_its_group():
    groups = [{"nodes": 2, "ports": [1]}, {}, {"ports": [2, 3]}]
    task = {"type": "task", "groups": [group | {"commands": ["ls"]} for group in groups]}
    jobs = jobs_of(RunSpec(configuration=task))
    assert [[p.container_port for p in ports_of(job)] for job in jobs] == [[1], [1], [], [2, 3]]
