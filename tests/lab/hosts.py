"""Real SSH hosts on this machine, each in namespaces of its own. `hosts.sh` does the work."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from moorage.backends.executor import RegistryLogin, SshLogin

HOSTS = (1, 2, 3, 4)
HOSTS_WITH_DOCKER = (1, 2)

_SCRIPT = Path(__file__).with_name("hosts.sh")
_PATIENCE_SECONDS = 120


class Lab:
    """Hosts 1 to 4, of which 1 and 2 run Docker, and host 0 with the registries.

    `mend` undoes what the other methods did, except for `exec`.
    """

    registry_login = RegistryLogin("lab", "lab-password")

    def __init__(self, **variables):
        self._env = env = os.environ | variables
        self._net = env.get("LAB_NET", "10.232.0")
        self.folder = Path(env.get("LAB_DIR", "/tmp/lab"), env.get("LAB_NAME", "hosts"))
        self.key_file = self.folder / "id"
        self.shared = self.folder / "shared"
        """Every host has it as /shared."""
        self.network = f"{self._net}.0/24"
        self.image = f"{self.address(0)}:5000/lab/python:latest"
        self.private_image = f"{self.address(0)}:5001/lab/python:latest"
        """The same image, behind `registry_login`."""
        self._off = set()
        self._repairs = contextlib.ExitStack()

    def address(self, n):
        return f"{self._net}.{10 + n}"

    def login(self, n, user="root"):
        return SshLogin(self.address(n), 22, user, self.key_file.read_text())

    def host_key(self, n, kind="ed25519"):
        """Each host has an `ed25519` and an `ecdsa` key of its own."""
        return (self.folder / f"{n}/keys/{kind}.pub").read_text().strip()

    def exec(self, n, *command, stdin=""):
        """Run as root without the network, and return the output. The command must succeed."""
        return self._run("exec", n, *command, stdin=stdin)

    def on_mend(self, n, *command):
        """Have `mend` run a command that undoes an `exec`."""
        self._repairs.callback(self.exec, n, *command)

    def put(self, n, path, text):
        """Write an executable file, in a place where the host has none."""
        self.exec(n, "sh", "-c", 'cat >"$0" && chmod 755 "$0"', path, stdin=text)
        self.on_mend(n, "rm", "-f", path)

    def add_user(self, n, name, shell="/bin/bash"):
        """An ordinary user, who accepts `key_file` and has the home /home/NAME."""
        self.exec(n, "useradd", "--password=*", f"--shell={shell}", "--no-log-init", name)
        self.on_mend(n, "userdel", "--force", "--remove", name)
        setup = 'mkdir -p "/home/$0/.ssh" && cp /root/.ssh/authorized_keys "/home/$0/.ssh"'
        self.exec(n, "sh", "-c", f'{setup} && chown -R "$0:" "/home/$0"', name)
        return self.login(n, name)

    def gpu(self, n, model="NVIDIA H100 80GB HBM3", count=8, mib=81559):
        """Put a stand-in `nvidia-smi` on the host, or replace it."""
        self._run("gpu", n, model, count, mib)
        self._repairs.callback(self.remove_gpu, n)

    def remove_gpu(self, n):
        self.exec(n, "rm", "-f", "/usr/local/bin/nvidia-smi")

    def podman(self, n):
        self._run("podman", n)
        self.on_mend(n, "rm", "-f", "/usr/local/bin/podman")

    def rekey(self, n):
        """New connections see new host keys; open ones go on."""
        originals = {file: file.read_bytes() for file in (self.folder / f"{n}/keys").iterdir()}
        for file, content in originals.items():
            self._repairs.callback(file.write_bytes, content)
        self._run("rekey", n)

    def cut(self, n):
        """Drop all of the host's packets."""
        self._run("cut", n)
        self._repairs.callback(self.heal, n)

    def heal(self, n):
        self._run("heal", n)

    def power_off(self, n):
        """Every process dies, and no packet says so."""
        self._run("kill", n)
        self._off.add(n)

    def power_on(self, n):
        self._run("start", n)
        if n in HOSTS_WITH_DOCKER:
            self._run("docker", n)
        self._off.discard(n)

    def reboot(self, n):
        """A loss of power. The disk is kept."""
        self.power_off(n)
        self.power_on(n)

    def mend(self):
        for n in sorted(self._off):
            self.power_on(n)
        self._repairs.close()

    def down(self):
        self._run("down")

    def _run(self, *arguments, stdin=""):
        done = subprocess.run(
            [_SCRIPT, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env=self._env,
            timeout=_PATIENCE_SECONDS,
        )
        assert done.returncode == 0, f"hosts.sh {arguments}: {done.stdout}{done.stderr}"
        return done.stdout


@contextlib.contextmanager
def open_lab(lab=None, hosts=HOSTS):
    assert os.geteuid() == 0, "The lab needs root."
    assert shutil.which("docker-registry"), "The lab needs its packages: run `make labs`."
    lab = lab or Lab()
    lab.folder.parent.mkdir(parents=True, exist_ok=True)
    with lab.folder.with_suffix(".lock").open("w") as lock:
        # With the lock, whatever is there was left by a killed run, not in use by a live one.
        fcntl.flock(lock, fcntl.LOCK_EX)
        lab.down()
        try:
            for n in hosts:
                lab.power_on(n)
            yield lab
        finally:
            lab.down()
