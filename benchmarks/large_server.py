"""Starting and watching a server that has many simulated hosts."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager

from benchmarks.crowd import Client
from benchmarks.usage import peak_bytes_of

_HOSTS_IN_A_FLEET = 1000
_LOGIN = {"user": "root", "identity_file": "id", "ssh_key": {"public": "a", "private": "KEY"}}


class LargeServer:
    def __init__(self, home):
        self._home = home
        self.start()

    def start(self):
        command = [sys.executable, "-m", "benchmarks.simulated_hosts", self._home]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()

    def close(self):
        with self.process:
            self.process.kill()

    def post(self, route, body):
        with closing(Client(self.url)) as client:
            return client.post(route, body)

    def plan(self):
        with closing(Client(self.url)) as client:
            return client.plan()

    def add_hosts(self, count, gpus):
        names = [f"{gpus}-{number}" for number in range(count)]
        for first in range(0, count, _HOSTS_IN_A_FLEET):
            hosts = _LOGIN | {"hosts": names[first : first + _HOSTS_IN_A_FLEET]}
            fleet = {"type": "fleet", "name": f"fleet-{first}", "blocks": gpus, "ssh_config": hosts}
            plan = {"spec": {"configuration": fleet, "profile": {}}}
            self.post("fleets/apply", {"plan": plan, "force": False})
        self.await_hosts(count)

    def await_hosts(self, count):
        while self.gauge("instances", 'condition="ready"') < count:
            time.sleep(0.5)

    def gauge(self, name, label):
        with closing(Client(self.url)) as client:
            text = client.get("/metrics")
        return sum(map(float, re.findall(rf"(?m)^moorage_{name}{{.*{label}.*}} (\S+)$", text)))

    @property
    def peak_bytes(self):
        return peak_bytes_of(self.process.pid)


@contextmanager
def large_server(hosts, gpus):
    with tempfile.TemporaryDirectory() as home, closing(LargeServer(home)) as server:
        server.add_hosts(hosts, gpus)
        yield server
