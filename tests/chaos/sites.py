"""Each lab as a chaos run uses it: its fleet, its kinds of job, its faults and its leftovers."""

import time
from contextlib import contextmanager

from tests.lab.hosts import HOSTS, HOSTS_WITH_DOCKER
from tests.lab.kube import REAL_NODES

LONG_CUT = "long host cut"

_QUEUE = {"queue": {"preemption": True}, "placement": "cluster"}
_GPUS_A_HOST = 4
_HOSTS_OWN_PROGRAMS = {"tini", "sshd", "dockerd", "containerd", "ps"}


class Hosts:
    name = "hosts"
    most_runs = 14
    gpu_counts = (1, 1, 1, 2)
    seconds_between_faults = 12

    def __init__(self, lab):
        self._lab = lab
        for n in HOSTS:
            lab.gpu(n, count=_GPUS_A_HOST)
        addresses = [*map(lab.address, HOSTS)]
        login = {"user": "root", "identity_file": str(lab.key_file), "hosts": addresses}
        self.fleet = {"ssh_config": login, "blocks": _GPUS_A_HOST, "runtime": "process", **_QUEUE}
        self.backends = []
        self.runtimes = [{}, {"image": lab.image, "volumes": ["/shared:/shared"]}]
        # Elsewhere it would keep every gang of containers waiting for good.
        plain = [lab.address(n) for n in HOSTS if n not in HOSTS_WITH_DOCKER]
        self.service = {"instances": [{"hostname": each} for each in plain]}
        self.service_gpus = 1

    def break_something(self, random, record):
        lab, n = self._lab, random.choice(HOSTS)
        if random.random() < 0.6:
            kind, seconds = random.choice((("host cut", 3), ("host cut", 12), (LONG_CUT, 45)))
            with record(kind, lab.address(n)), _undone(lab.cut, lab.heal, n):
                time.sleep(seconds)
        else:
            with record("host reboot", lab.address(n)), _undone(lab.power_off, lab.power_on, n):
                time.sleep(random.choice((0, 5, 30)))

    def leftovers(self):
        for n in HOSTS:
            for line in self._lab.exec(n, "ps", "-eo", "comm,args", "--no-headers").splitlines():
                program, arguments = line.split(maxsplit=1)
                if program not in _HOSTS_OWN_PROGRAMS and arguments != "sleep infinity":
                    yield f"host {n}: process {arguments}"
            spools = "/root/.moorage-agent/*/spools/*"
            for spool in self._lab.exec(n, "find", "/root", "-path", spools, "-prune").split():
                yield f"host {n}: {spool}"
        for n in HOSTS_WITH_DOCKER:
            for container in self._lab.exec(n, "docker", "ps", "--all", "--quiet").split():
                yield f"host {n}: container {container}"


class Kubernetes:
    name = "kubernetes"
    most_runs = 7
    gpu_counts = (0, 0, 1)
    seconds_between_faults = 50

    def __init__(self, kube, shared):
        self._kube = kube
        self.fleet = {"nodes": "0..", **_QUEUE}
        self.backends = [
            {
                "type": "kubernetes",
                "kubeconfig": {"filename": str(kube.kubeconfig)},
                "contexts": ["lab"],
                "helper_image": kube.helper_image,
            }
        ]
        self.service = {"image": kube.image, "volumes": [f"{shared}:/shared"]}
        self.runtimes = [self.service]
        self.service_gpus = 0

    def break_something(self, random, record):
        if random.random() < 0.7:
            with record("API server restart", "control plane"):
                self._kube.restart_api_server()
        else:
            node = random.choice(REAL_NODES)
            with record("node reboot", node), _undone(self._kube.crash, self._kube.revive, node):
                time.sleep(random.choice((0, 15)))

    def leftovers(self):
        return self._kube.kubectl("get", "pods,secrets", "--output=name").split()


@contextmanager
def _undone(do, undo, target):
    do(target)
    try:
        yield
    finally:
        undo(target)
