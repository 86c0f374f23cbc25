"""Schemathesis on every route of our OpenAPI document. FUZZ=100 makes that many of each request.

Nothing that it sends can run or connect: the server has no local fleet and no backend, and every
SSH host and webhook is rewritten to a port of loopback that is kept closed.
"""

import os
import re
import socket
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.shell import Shell, read_until

EXAMPLES = int(os.environ.get("FUZZ", "3"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
LOGIN = {"user": "ada", "ssh_key": {"public": "none", "private": "none"}, "hosts": ["127.0.0.1"]}
VALID = {
    "task": {"commands": ["true"]},
    "service": {"commands": ["true"], "port": 80},
    "dev-environment": {"ide": "vscode"},
    "fleet": {"ssh_config": LOGIN},
}
_RUNS = ["task", "service", "dev-environment"]
TYPES = {"/runs/": _RUNS, "/gpus/": _RUNS, "/fleets/": ["fleet"]}


def confined(value, port, key=None, in_ssh=False):
    """With no host but the closed port, and no mention of the user whose token is in use."""
    in_ssh = in_ssh or key == "ssh_config"
    if isinstance(value, list):
        return [confined(item, port, key, in_ssh) for item in value]
    if isinstance(value, dict):
        fields = {name: confined(item, port, name, in_ssh) for name, item in value.items()}
        return fields | {"port": port} if in_ssh and key != "ssh_key" else fields
    if in_ssh and key in ("hosts", "hostname"):
        return "127.0.0.1"
    if key == "url" and "//" in str(value):
        return f"http://127.0.0.1:{port}/"
    return "nobody" if value == "admin" and "role" not in str(key) else value


def made_likely(value, known, types, data):
    """Made-up names and whole configurations are nearly always refused before they do anything."""
    if not isinstance(value, dict):
        return value
    if types and isinstance(wild := value.get("configuration"), dict):
        kind = wild.get("type") if wild.get("type") in types else data.draw(st.sampled_from(types))
        kept = data.draw(st.lists(st.sampled_from([*wild, "type"]), max_size=3))
        fields = VALID[kind] | {name: wild.get(name) for name in kept}
        return {"configuration": fields | {"type": kind}}
    return {
        name: known.get(name) or made_likely(item, known, types, data)
        for name, item in value.items()
        if str(name).isidentifier() and not (name == "id" and "run_name" in value)
    }


class Target:
    def __init__(self, said, token, closed_port):
        import requests
        import schemathesis

        self.url = re.search(r"http://127\.0\.0\.1:\d+", said.decode())[0]
        self.closed_port = closed_port
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {token}"
        self.document = self.session.get(f"{self.url}/openapi.json").json()
        self.schema = schemathesis.openapi.from_dict(self.document)
        self.modes = list(schemathesis.GenerationMode)

    def post(self, route, **body):
        body = confined(body, self.closed_port)
        reply = self.session.post(f"{self.url}/api/project/main/{route}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def set_scene(self):
        """Returns values that name something. It fails if the token was lost."""
        fleet = {"configuration": {"name": "known", **VALID["fleet"]}}
        task = {"type": "task", "name": "known", "retry": True, **VALID["task"]}
        self.post("fleets/apply", plan={"spec": fleet}, force=True)
        self.post("secrets/create_or_update", name="known", value="a")
        run = self.post("runs/apply", plan={"run_spec": {"configuration": task}}, force=True)
        return {
            "project": "main",
            "project_name": "main",
            "name": "known",
            "url": "http://127.0.0.1/",
            "run_name": "known",
            "job_submission_id": run["jobs"][0]["job_submissions"][0]["id"],
        }

    def fuzz(self, operation):
        """Returns the requests that met with a fault of the server."""
        known, faults = self.set_scene(), []
        types = next((each for word, each in TYPES.items() if word in operation.path), [])

        @seed(SEED)
        @settings(
            max_examples=EXAMPLES,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(map(operation.as_strategy, self.modes)), st.data())
        def send(case, data):
            for part in ("path_parameters", "query", "body"):
                value = getattr(case, part)
                if data.draw(st.integers(0, 3)) < 3:
                    value = made_likely(value, known, types, data)
                setattr(case, part, confined(value, self.closed_port))
            # Neither a stream nor a watch may wait for a job that never starts.
            if isinstance(case.body, dict):
                case.body.pop("follow", None)
                case.body |= {"timeout": 0} if "last_processed_at" in case.body else {}
            reply = case.call(self.url, self.session)
            if reply.status_code >= 500:
                faults.append((operation.label, case.path_parameters, case.query, case.body))

        send()
        return faults[:1]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Closing the shell fails if the server has logged a traceback."""
    with closing(Shell(tmp_path_factory.mktemp("fuzzed"))) as shell, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        shell.home.create()
        with shell.home.log.open("wb") as log:
            server = shell.spawn("server", "--port", "0", stderr=log)
        said = read_until(server.stdout, b"--local was not given")
        target = Target(said, shell.home.token.read_text(), unheard.getsockname()[1])
        with target.session:
            yield target


def test_no_request_meets_with_a_fault_of_the_server(target):
    operations = [each.ok() for each in target.schema.get_all_operations()]
    assert [fault for operation in operations for fault in target.fuzz(operation)] == []
    assert len(operations) == sum(map(len, target.document["paths"].values()))
    target.set_scene()
