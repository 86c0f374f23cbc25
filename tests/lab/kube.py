"""A real Kubernetes on this machine, with pretend GPUs. `kube.sh` does the work."""

import contextlib
import fcntl
import io
import itertools
import json
import os
import ssl
import subprocess
import tarfile
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPSConnection
from pathlib import Path

import yaml

from moorage.backends.kubernetes.settings import ClusterSettings
from tests.support.shell import until

REAL_NODES = ("node-a", "node-b")
A100 = "NVIDIA-A100-SXM4-80GB"

_SCRIPT = Path(__file__).with_name("kube.sh")
_RBAC = Path(__file__).parents[2] / "deploy/kubernetes/rbac.yml"
_TOOLS = Path(os.environ.get("LAB_TOOLS") or Path.home() / ".cache/lab", "kube")
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Held:
    """Someone else's pod."""

    kube: "Kube"
    namespace: str
    name: str
    node: str

    def delete(self):
        """Return once it is gone. A real kubelet has then given its resources back."""
        path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        is_running = self.node in REAL_NODES and self.node not in self.kube.crashed
        self.kube.request("DELETE", path, {"gracePeriodSeconds": 1 if is_running else 0})
        until(lambda: self.kube.request("GET", path) is None)


class Kube:
    """Real nodes node-a and node-b, with one A100 each.

    `mend` undoes what the other methods did, except for `kubectl`, `request` and `add_image`.
    """

    image = "localhost/python:lab"
    """It has busybox, bash and Python."""
    helper_image = "localhost/pause:lab"
    """Busybox alone."""
    namespace = "moorage"
    other_namespace = "others"
    address = ("10.231.0.1", 6443)

    def __init__(self):
        self.folder = Path(os.environ.get("LAB_DIR", "/tmp/lab"), "kube")
        self.admin_kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig = self.folder / "moorage.kubeconfig"
        """Its account has the rights of deploy/kubernetes/rbac.yml and no others."""
        self.namespace_only_kubeconfig = self.folder / "namespace-only.kubeconfig"
        self.settings = ClusterSettings(str(self.kubeconfig), helper_image=self.helper_image)
        self.crashed = set()
        self._gpus = dict.fromkeys(REAL_NODES, (A100, 1))
        self._numbers = itertools.count(1)
        self._repairs = contextlib.ExitStack()

    def kubectl(self, *arguments, stdin=""):
        """As the administrator, in `namespace` unless told otherwise. It must succeed."""
        options = [f"--kubeconfig={self.admin_kubeconfig}", f"--cache-dir={self.folder}/cache"]
        return _run(
            _TOOLS / "client/kubectl", *options, "-n", self.namespace, *arguments, stdin=stdin
        )

    def request(self, method, path, body=None):
        """As the administrator, and quicker than `kubectl`. None is what a missing object gives."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with contextlib.closing(
            HTTPSConnection(*self.address, timeout=30, context=self._tls)
        ) as to:
            to.request(method, path, body and json.dumps(body), {"Content-Type": kind})
            response = to.getresponse()
            answer = json.load(response)
        if response.status == 404 and method in ("GET", "DELETE"):
            return None
        assert response.status < 300, f"{method} {path}: {answer}"
        return answer

    def log(self, pod):
        """Empty until its container has started."""
        with contextlib.closing(
            HTTPSConnection(*self.address, timeout=30, context=self._tls)
        ) as to:
            to.request("GET", f"/api/v1/namespaces/{self.namespace}/pods/{pod}/log")
            response = to.getresponse()
            return response.read() if response.status == 200 else b""

    def on_mend(self, function, *arguments):
        self._repairs.callback(function, *arguments)

    def gpu(self, node, product, count):
        """Give a node other GPUs, labelled as the GPU Operator does."""
        if node in REAL_NODES:
            self.on_mend(self._set_gpu, node, *self._gpus[node])
        self._set_gpu(node, product, count)

    def add_node(
        self, name, product=None, gpus=0, *, labels=(), taints=(), allocatable=(), ready=True
    ):
        """A simulated node: pods are bound to it, but never start.

        It has 16 CPUs and 64Gi unless `allocatable` says otherwise. A taint is `key=value:Effect`.
        """
        amounts = {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "1Ti", "pods": "110"}
        amounts |= ({"nvidia.com/gpu": str(gpus)} if gpus else {}) | dict(allocatable)
        usual = {"hostname": name, "os": "linux", "arch": "amd64"}
        all_labels = {f"kubernetes.io/{key}": value for key, value in usual.items()}
        all_labels |= ({"nvidia.com/gpu.product": product} if product else {}) | dict(labels)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = {"name": name, "labels": {"simulated": "true"}}
        self.request("POST", _LEASES, {"metadata": lease, "spec": {"renewTime": now}})
        self.on_mend(self.remove_node, name)
        conditions = [{"type": "Ready", "status": str(ready)}]
        node = {
            "metadata": {"name": name, "labels": all_labels},
            "spec": {"taints": list(map(_taint, taints))},
            "status": {"capacity": amounts, "allocatable": amounts, "conditions": conditions},
        }
        self.request("POST", "/api/v1/nodes", node)
        if ready:
            # Every new node is tainted until the controller has seen that it is ready.
            path = f"/api/v1/nodes/{name}"
            until(lambda: "not-ready" not in str(self.request("GET", path)["spec"]))

    def remove_node(self, name):
        """A simulated one, with its pods, which no kubelet would ever confirm as ended."""
        self.request("DELETE", f"/api/v1/nodes/{name}")
        self.request("DELETE", f"{_LEASES}/{name}")
        for pod in self.request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"]:
            Held(self, pod["metadata"]["namespace"], pod["metadata"]["name"], name).delete()

    def hold(self, node, *, gpus=0, cpu=None, memory=None, name=None, namespace=None, labels=()):
        """Bind someone else's pod to a node. What it returns has `name` and `delete()`."""
        name = name or f"holder-{next(self._numbers)}"
        held = Held(self, namespace or self.other_namespace, name, node)
        amounts = {"nvidia.com/gpu": gpus, "cpu": cpu, "memory": memory}
        container = {
            "name": "main",
            "image": self.helper_image,
            "command": ["sh", "-c", "trap exit TERM; sleep infinity & wait"],
            "resources": {"limits": {key: str(value) for key, value in amounts.items() if value}},
        }
        spec = {
            "nodeName": node,
            "containers": [container],
            "tolerations": [{"operator": "Exists"}],
        }
        pod = {"metadata": {"name": name, "labels": dict(labels)}, "spec": spec}
        self.request("POST", f"/api/v1/namespaces/{held.namespace}/pods", pod)
        self.on_mend(held.delete)
        return held

    def add_image(self, name, **variables):
        """`helper_image` with variables of its own, on the real nodes. Returns its reference."""
        with tarfile.open(_TOOLS / "images/pause.tar") as base:
            files = {each.name: base.extractfile(each).read() for each in base}
        config = json.loads(files["config.json"])
        config["config"]["Env"] += map("=".join, variables.items())
        files["config.json"] = json.dumps(config).encode()
        files["manifest.json"] = files["manifest.json"].replace(b"pause", name.encode())
        with tarfile.open(path := self.folder / f"{name}.tar", "w") as archive:
            for member, content in files.items():
                header = tarfile.TarInfo(member)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        _run(_SCRIPT, "load", path)
        return self.helper_image.replace("pause", name)

    def quota(self, *, pods, name="team"):
        """Limit `namespace`. It is in force when this returns."""
        quotas = f"/api/v1/namespaces/{self.namespace}/resourcequotas"
        quota = {"metadata": {"name": name}, "spec": {"hard": {"pods": str(pods)}}}
        self.request("POST", quotas, quota)
        self.on_mend(self.request, "DELETE", f"{quotas}/{name}")
        until(lambda: self.request("GET", f"{quotas}/{name}")["status"].get("used"))

    def crash(self, node):
        """Kill a real node and its pods. The cluster finds it not ready 10 s later."""
        _run(_SCRIPT, "crash", node)
        self.crashed.add(node)

    def revive(self, node):
        _run(_SCRIPT, "revive", node)
        self.crashed.discard(node)
        # A kubelet that starts zeroes the devices that no plugin vouches for.
        self._set_gpu(node, *self._gpus[node])

    def restart_api_server(self):
        """Kill it, and return when a new one is ready. Watches from before it get a 410."""
        _run(_SCRIPT, "restart")

    def account(self, name, *, cluster_rights=()):
        """A kubeconfig for a new account with the namespace's rights, which can watch these too."""
        user = f"--serviceaccount={self.namespace}:{name}"
        self.kubectl("create", "serviceaccount", name)
        self.kubectl("create", "rolebinding", name, "--role=moorage", user)
        if cluster_rights:
            rights = ["--verb=list,watch", f"--resource={','.join(cluster_rights)}"]
            self.kubectl("create", "clusterrole", name, *rights)
            self.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", user)
        return self._write_kubeconfig(name)

    def mend(self):
        for node in sorted(self.crashed):
            self.revive(node)
        self._repairs.close()

    def up(self):
        _run(_SCRIPT, "up", len(REAL_NODES))
        self._tls = ssl.create_default_context(cafile=self.folder / "cert.pem")
        self._tls.load_cert_chain(self.folder / "cert.pem", self.folder / "key.pem")
        self.kubectl("apply", "-f", _RBAC)
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.other_namespace}})
        self._write_kubeconfig("moorage")
        self.account("namespace-only")
        path = f"/api/v1/namespaces/{self.other_namespace}/serviceaccounts/default"
        until(lambda: self.request("GET", path))

    def down(self):
        _run(_SCRIPT, "down")

    def _write_kubeconfig(self, account):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        issued = self.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        config = yaml.safe_load(self.admin_kubeconfig.read_text())
        config["users"][0]["user"] = {"token": issued["status"]["token"]}
        config["contexts"][0]["context"]["namespace"] = self.namespace
        file = self.folder / f"{account}.kubeconfig"
        file.write_text(yaml.safe_dump(config))
        return file

    def _set_gpu(self, node, product, count):
        labels = {"nvidia.com/gpu.product": product, "nvidia.com/gpu.count": str(count)}
        gpus = {"nvidia.com/gpu": str(count)}
        patch = {"metadata": {"labels": labels}, "status": {"capacity": gpus, "allocatable": gpus}}
        self.request("PATCH", f"/api/v1/nodes/{node}/status", patch)
        self._gpus[node] = (product, count)


@contextlib.contextmanager
def open_kube():
    assert os.geteuid() == 0, "The lab needs root."
    assert (_TOOLS / "installed").exists(), "The lab needs its programs: run `make labs`."
    kube = Kube()
    kube.folder.parent.mkdir(parents=True, exist_ok=True)
    with kube.folder.with_suffix(".lock").open("w") as lock:
        # With the lock, whatever is there was left by a killed run, not in use by a live one.
        fcntl.flock(lock, fcntl.LOCK_EX)
        kube.down()
        try:
            kube.up()
            yield kube
        finally:
            kube.down()


def _taint(text):
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _run(*command, stdin=""):
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=_PATIENCE_SECONDS,
    )
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout
