"""A real Slurm on hosts of its own. `slurm.sh` does the work."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from moorage.backends.slurm.settings import Login, SlurmSettings
from tests.lab.hosts import Lab
from tests.support.shell import until

NODES = {"labs2": "10.232.1.12", "labs3": "10.232.1.13"}
# Apptainer 1.4 escapes `"`, `$` and backticks twice when it converts an image.
IMAGES_VARIABLE = "a  b=c=d it's"

_SCRIPT = Path(__file__).with_name("slurm.sh")
_COMMANDS = ("sbatch", "squeue", "scontrol", "scancel", "sacct", "sinfo", "srun")
# The lab's registry has no TLS, and its users have no FUSE.
_APPTAINER = """#!/bin/sh
export APPTAINER_NO_HTTPS=1 APPTAINER_UNSQUASH=1 PATH=$PATH:/opt/moorage-lab/apptainer/bin
exec /opt/moorage-lab/apptainer/bin/apptainer "$@"
"""
_REGISTRIES = """
echo '{version: 0.1, storage: {filesystem: {rootdirectory: /root/registry}}}' >/etc/registry.yml
perl -e 'print "lab:", crypt("lab-password", q($2b$04$) . "." x 22), "\\n"' >/etc/htpasswd
serve() { env "$@" setsid -f docker-registry serve /etc/registry.yml </dev/null &>/dev/null; }
serve REGISTRY_HTTP_ADDR=:5000
serve REGISTRY_HTTP_ADDR=:5001 REGISTRY_AUTH=htpasswd \\
  REGISTRY_AUTH_HTPASSWD_{REALM=lab,PATH=/etc/htpasswd}
"""
_OCI = "application/vnd.oci.image"


class Slurm(Lab):
    """Host 1 is the login node. Hosts 2 and 3 each have 8 CPUs, 32000 MiB and `gpu:a100:2`.

    We may use the partition `gpu`. Only root may use `urgent`, whose jobs preempt ours.
    """

    def __init__(self):
        super().__init__(LAB_NAME="slurm", LAB_PREFIX="labs", LAB_NET="10.232.1")
        self.image = f"{self.address(1)}:5000/lab/busybox:latest"
        self.private_image = f"{self.address(1)}:5001/lab/busybox:latest"
        self._has_registry = False
        self.home = self.shared / "lab"
        self.settings = SlurmSettings("lab", (Login(self.address(1), 22, "lab", self.key_file),))
        self.cluster = {
            "name": "lab",
            "hostname": self.address(1),
            "user": "lab",
            "private_key": {"path": str(self.key_file)},
        }
        """As a server's settings have it."""

    def control(self, *arguments):
        return self.exec(1, "scontrol", *arguments)

    def queue(self, fields="%j"):
        """One line for each job that has not ended."""
        return self.exec(1, "/usr/bin/squeue", "--all", "-h", "-o", fields).splitlines()

    def drain(self, node):
        self.control("update", f"NodeName={node}", "State=DRAIN", "Reason=new disks")
        self.on_mend(1, "scontrol", "update", f"NodeName={node}", "State=RESUME")

    def occupy(self, *options):
        """Start a stranger's job, and return what ends it."""
        submit = ("/usr/bin/sbatch", "--parsable", "--output=/dev/null", "--wrap=exec sleep 900")
        job_id = self.exec(1, *submit, *options).strip()

        def leave():
            self.exec(1, "/usr/bin/scancel", job_id)
            until(lambda: job_id not in self.queue("%i"))

        self._repairs.callback(leave)
        until(lambda: f"{job_id} R" in self.queue("%i %t"))
        return leave

    def wrap(self, command, lines):
        """On the login node, run `lines` before one of Slurm's commands. `$real` is that."""
        script = f'#!/bin/sh\nreal=/usr/bin/{command}\n{lines}\nexec $real "$@"\n'
        self.put(1, f"/usr/local/bin/{command}", script)

    def record_commands(self):
        """Returns what lists the commands that have been run on the login node since."""
        log = self.home / "commands"
        log.write_text("")
        log.chmod(0o666)
        for command in _COMMANDS:
            self.wrap(command, f"echo {command} >>/shared/lab/commands")
        return lambda: log.read_text().split()

    def add_apptainer(self):
        """A real one on every host, and on the login node a registry that has `image`."""
        if not self._has_registry:
            self.exec(1, "bash", "-e", stdin=_REGISTRIES)
            until(lambda: "5001" in (ports := self.exec(1, "ss", "-Hltn")) and "5000" in ports)
            _push_image(self.image)
            self._has_registry = True
        for n in (1, 2, 3):
            self.put(n, "/usr/local/bin/apptainer", _APPTAINER)


def _push_image(reference):
    """Only busybox, since Apptainer converts an image before it runs it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
        tar.add("/bin/busybox", "bin/busybox")
        for name in ("sh", "cat", "sleep", "ls", "env", "grep", "stty"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        tar.addfile(tarfile.TarInfo("app/own-file"))
    registry, name, tag = re.fullmatch(r"(.*?)/(.*):(.*)", reference).groups()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(method, url, content=b"", kind="application/octet-stream"):
        request = urllib.request.Request(url, content, {"Content-Type": kind}, method=method)
        with opener.open(request) as reply:
            return reply.headers

    def push(kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        place = send("POST", f"http://{registry}/v2/{name}/blobs/uploads/")["Location"]
        send("PUT", f"{place}&digest={digest}", content)
        return {"mediaType": f"{_OCI}.{kind}", "digest": digest, "size": len(content)}

    layer = push("layer.v1.tar", packed.getvalue())
    variables = ["PATH=/bin", f"OF_IMAGE={IMAGES_VARIABLE}", "OVERRIDDEN=no"]
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": variables, "Cmd": ["/bin/sh", "-c", "echo own command"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "config": push("config.v1+json", json.dumps(config).encode()),
        "layers": [layer],
    }
    url = f"http://{registry}/v2/{name}/manifests/{tag}"
    send("PUT", url, json.dumps(manifest).encode(), f"{_OCI}.manifest.v1+json")


@contextlib.contextmanager
def open_slurm():
    assert os.geteuid() == 0, "The lab needs root."
    assert shutil.which("sbatch"), "The lab needs its packages: run `make labs`."
    slurm = Slurm()
    slurm.folder.parent.mkdir(parents=True, exist_ok=True)
    with slurm.folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        slurm.down()
        try:
            subprocess.run([_SCRIPT, "up"], check=True, stdout=subprocess.DEVNULL, timeout=120)
            yield slurm
        finally:
            slurm.down()
