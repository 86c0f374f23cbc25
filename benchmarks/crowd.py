"""Clients that submit and plan over HTTP. Either server is sent the same requests."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.figures import seconds

CLIENTS = 8
GPU_TASK = {"type": "task", "commands": ["sleep 9999"], "resources": {"gpu": "H100:1"}}

_POLL_SECONDS = 0.5


class Client:
    def __init__(self, url, token="token"):
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._http = HTTPConnection(urlsplit(url).netloc, timeout=300)

    def close(self):
        self._http.close()

    def post(self, route, body):
        path = route if route.startswith("/") else f"/api/project/main/{route}"
        return json.loads(self._ask("POST", path, json.dumps(body).encode()))

    def get(self, path):
        return self._ask("GET", path, None).decode()

    def _ask(self, method, path, body):
        self._http.request(method, path, body, self._headers)
        reply = self._http.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        return text

    def submit(self, number):
        # No two are the same, as no two experiments are.
        configuration = GPU_TASK | {"env": {"SEED": str(number)}}
        spec = _spec(configuration) | {"run_name": f"task-{number}"}
        return self.post("runs/apply", {"plan": {"run_spec": spec}, "force": False})

    def plan(self):
        """How many offers it has."""
        plan = self.post("runs/get_plan", {"run_spec": _spec(GPU_TASK), "max_offers": 3})
        return plan["job_plans"][0]["total_offers"]


def _spec(configuration):
    return {"configuration": configuration, "ssh_key_pub": "ssh-ed25519 A"}


def time_plans(url, token="token"):
    with closing(Client(url, token)) as client:
        offers = client.plan()
        took = statistics.median(seconds(client.plan) for _ in range(21))
    return {"offers": offers, "seconds": took}


def seconds_to_assign(url, numbers, clients=CLIENTS):
    """From the first submission until the server has said that each run has a host."""

    def submit_some(mine):
        with closing(Client(url)) as client:
            return [run["id"] for run in map(client.submit, mine) if not _is_assigned(run)]

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        shares = threads.map(submit_some, (numbers[each::clients] for each in range(clients)))
        waiting = [run_id for share in shares for run_id in share]
    for run_id in waiting:
        with closing(Client(url)) as client:
            while not _is_assigned(client.post("runs/get", {"id": run_id})):
                time.sleep(_POLL_SECONDS)
    return time.perf_counter() - start


def _is_assigned(run):
    submissions = [each for job in run["jobs"] for each in job["job_submissions"]]
    is_assigned = any(each["job_provisioning_data"] for each in submissions)
    assert is_assigned or run["status"] not in ("failed", "terminating"), run
    return is_assigned
