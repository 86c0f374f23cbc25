"""Lab hosts with a container engine, and images made of this machine's own programs."""

import asyncio
import contextlib
import functools
import uuid
from dataclasses import replace

from moorage.backends.executor import Container
from moorage.backends.hosts.ssh import connect_ssh
from tests.backends.launches import end_all, run, script

HOSTS = {"docker": 1, "podman": 4}

# crun can't work with hybrid control groups, and the lab's root may not raise its limits.
_PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
"""

# The arguments are the image's name, steps to run in its root, and options of `docker import`.
_ASSEMBLE = r"""
set -e
name=$0 steps=$1; shift
root=$(mktemp -d); chmod 755 "$root"; cd "$root"
add() {
  { printf '%s\n' "$@"; ldd "$@" 2>/dev/null | grep -oP '\s\K/\S+' | sort -u; } |
    tar -ch -T - 2>/dev/null | tar -x
}
mkdir bin etc root; mkdir -m 1777 tmp
add /bin/busybox; chroot . /bin/busybox --install -s /bin
printf '%s\n' root:x:0:0::/root:/bin/sh ada:x:1000:1000::/home/ada:/bin/sh >etc/passwd
printf '%s\n' root:x:0: ada:x:1000: staff:x:50: >etc/group
install -d -o 1000 -g 1000 home/ada
eval "$steps"
tar -c . | docker import "$@" - "$name" >/dev/null
docker push "$name" >/dev/null; docker rmi "$name" >/dev/null
cd; rm -r "$root"
"""
_ADD_DEVICES = """
set -e
dev=$(mktemp -d); mount -t tmpfs -o mode=755 tmpfs "$dev"; cp -ax /dev/. "$dev"
for each in pts shm; do mount --bind "/dev/$each" "$dev/$each"; done
for path; do
  node=$dev/${path#/dev/}; mkdir -p "${node%/*}"; mknod -m 660 "$node" c 1 3; chgrp 50 "$node"
done
mount --move "$dev" /dev
"""


@functools.cache
def assemble(lab, name, steps="", *changes):
    """Put an image into the lab's registry: busybox and the user `ada`, altered by `steps`."""
    image = f"{lab.address(0)}:5000/tests/{name}"
    options = [f"--change={change}" for change in changes]
    lab.exec(HOSTS["docker"], "sh", "-c", _ASSEMBLE, image, steps, *options)
    return image


class Host:
    """One of the lab's, as a fresh installation sees it."""

    def __init__(self, lab, engine, number=None):
        self.lab = lab
        self.engine = engine
        self.number = number or HOSTS[engine]
        self.image = assemble(lab, "small:1", "", "WORKDIR /work")
        self._installation_id = str(uuid.uuid4())
        self.login = lab.login(self.number)

    def connect(self):
        return connect_ssh([self.login], self._installation_id)

    def exec(self, *command, stdin=""):
        return self.lab.exec(self.number, *command, stdin=stdin)

    def containers(self):
        return self.exec(self.engine, "ps", "--all", "--quiet").split()

    def add_devices(self, *paths):
        """Stand-ins for group 50 that act as /dev/null, in a /dev that only this host sees."""
        self.exec("sh", "-c", _ADD_DEVICES, "sh", *paths)
        self.lab.on_mend(self.number, "umount", "--lazy", "/dev")

    def job(self, text, attempt_id="job", container=None, **fields):
        """`container` holds the fields of one, and may name another image."""
        wanted = Container(**{"image": self.image, **(container or {})})
        return script(text, attempt_id, container=wanted, **fields)


@contextlib.asynccontextmanager
async def open_host(lab, engine, number=None):
    """Whatever a test does, no container may be left once its attempts have ended."""
    host = Host(lab, engine, number)
    if engine == "podman":
        lab.podman(host.number)
        lab.put(host.number, "/etc/containers/containers.conf", _PODMAN_SETTINGS)
    yield host
    if host.containers():
        async with host.connect() as executor:
            await end_all(executor)
        assert host.containers() == []


@contextlib.asynccontextmanager
async def open_rootless_host(lab):
    """Podman, for an ordinary user."""
    async with open_host(lab, "podman") as host:
        host.login = lab.add_user(host.number, "grace")
        # Its network needs a device that is open to all on Debian, but not on every test machine.
        host.add_devices()
        host.exec("chmod", "666", "/dev/net/tun")
        # Podman leaves a process behind that holds the user's namespaces.
        lab.on_mend(host.number, "su", "-", "grace", "-c", "podman system migrate")
        try:
            yield host
        finally:
            async with host.connect() as executor:
                await end_all(executor)


async def run_all(host, launches):
    """Run them side by side, and return their stories under the same names."""
    async with host.connect() as executor:
        numbered = (replace(each, attempt_id=f"job{n}") for n, each in enumerate(launches.values()))
        stories = await asyncio.gather(*(run(executor, launch) for launch in numbered))
    return dict(zip(launches, stories, strict=True))


class Containing:
    """An executor that puts every launch into a container."""

    def __init__(self, executor, image):
        self._executor = executor
        self._image = image

    def __getattr__(self, name):
        return getattr(self._executor, name)

    async def start(self, launch):
        await self._executor.start(replace(launch, container=Container(self._image)))
