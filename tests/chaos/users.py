"""The people of one lab, who go on submitting, stopping and calling whatever breaks."""

import itertools
import time
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException

from moorage.client.errors import ServerUnreachable
from moorage.client.sdk import Client
from tests.chaos.evidence import Order, Request

_FOR_EVER_SECONDS = 86400
_REPLICAS = 2
_REQUEST_SECONDS = 5


class Users:
    def __init__(self, site, server, shared, random):
        self._site = site
        self._server = server
        self._runs = Client(server.api).runs
        self._shared = shared
        self._random = random
        self._service = f"{site.name}-service"
        self._versions = itertools.count()
        self._stops = {}
        """When each run is to be stopped, and whether by an abort, until the server has agreed."""
        self.orders = []
        self.requests = []

    def begin(self):
        self._server.apply({"type": "fleet", "name": self._site.name, **self._site.fleet})
        self.orders.append(Order(self._service, "terminated", self._site.service_gpus, True))
        assert self._deploy().wait_until_ready(120)

    def work(self, is_over):
        while not is_over.wait(0.5):
            with suppress(ServerUnreachable):
                self._stop_due(time.time())
                if len(self.unfinished_tasks()) < self._site.most_runs:
                    self._deploy() if self._random.random() < 0.03 else self._submit()

    def call(self, is_over):
        while not is_over.wait(0.1):
            self._request()

    def stop_the_endless(self):
        self._stop_due(float("inf"))

    def unfinished_tasks(self):
        names = (run.name for run in self._runs.list())
        return [name for name in names if name.startswith(f"{self._site.name}-task")]

    def is_service_well(self):
        service = self._runs[self._service].data["service"]
        is_whole = (service["replicas_ready"], service["rollout"]) == (_REPLICAS, "done")
        return is_whole and self._request().status == 200

    def stop_service(self):
        self._server.api.stop_run(self._service)

    def _deploy(self):
        service = self._job(self._service, self._site.service_gpus) | self._site.service
        service |= {"type": "service", "port": 8000, "replicas": _REPLICAS, "auth": False}
        service |= {"retry": True, "env": {"VERSION": str(next(self._versions))}}
        command = f"exec python3 /shared/job.py {_FOR_EVER_SECONDS} 0 1 $PORT"
        return self._runs.apply_configuration(service | {"commands": [command]})

    def _submit(self):
        random, name = self._random, f"{self._site.name}-task-{len(self.orders)}"
        (fate,) = random.choices(("done", "error", "stop", "abort", "timeout"), (12, 2, 2, 1, 1))
        order = Order(
            name,
            outcome={"done": "done", "stop": "terminated", "abort": "terminated"}.get(
                fate, "failed"
            ),
            gpus=random.choice(self._site.gpu_counts),
            retries=fate in ("done", "stop", "abort") and random.random() < 0.5,
            is_accepted=False,
        )
        seconds = random.choice((0, 1, 3, 8)) if fate in ("done", "error") else _FOR_EVER_SECONDS
        arguments = f"{seconds} {3 * (fate == 'error')} {random.choice((1, 5, 100))}"
        task = self._job(name, order.gpus) | random.choice(self._site.runtimes)
        task |= {
            "type": "task",
            "commands": [
                f"exec python3 /shared/job.py {arguments} {random.choice(('', 'stubborn'))}"
            ],
            "nodes": 2 if random.random() < 0.15 else 1,
            "priority": 10 if random.random() < 0.1 else 0,
            "retry": order.retries,
            "max_duration": 4 if fate == "timeout" else "off",
            "files": [f"{self._shared}/job.py:/tmp/{name}/job.py"] if random.random() < 0.2 else [],
        }
        if task["nodes"] > 1 and order.gpus:
            task["resources"]["gpu"] = f"{order.gpus}.."  # A node of a gang takes a whole host.
        plan = self._runs.get_run_plan(task)
        self.orders.append(order)
        if fate in ("stop", "abort"):
            self._stops[name] = (time.time() + random.uniform(0, 15), fate == "abort")
        self._runs.apply_plan(plan)
        self.orders[-1] = replace(order, is_accepted=True)

    def _job(self, name, gpus):
        resources = {"cpu": "0..", "memory": "0..", "disk": "0..", "gpu": gpus}
        return {
            "name": name,
            "fleets": [self._site.name],
            "resources": resources,
            "stop_duration": 2,
        }

    def _stop_due(self, now):
        for name, (at, abort) in list(self._stops.items()):
            if at <= now:
                if run := self._runs.get(name):
                    run.stop(abort)
                del self._stops[name]

    def _request(self):
        request = Request(f"/{self._service}/{len(self.requests)}", time.time(), None)
        http = HTTPConnection("127.0.0.1", self._server.port, timeout=_REQUEST_SECONDS)
        with closing(http), suppress(OSError, HTTPException):
            http.request("POST", f"/proxy/services/main/{self._service}{request.path}")
            response = http.getresponse()
            request = replace(request, status=response.status, body=response.read().decode())
        self.requests.append(request)
        return request
