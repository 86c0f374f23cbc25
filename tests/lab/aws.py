"""The machines and disks behind the lab's EC2: real SSH hosts, and loop devices."""

import contextlib
import csv
import itertools
import os
import shutil
import subprocess
from pathlib import Path

from tests.lab.hosts import Lab, open_lab

CATALOG = Path(__file__).with_name("aws.csv")
"""Real shapes at plausible prices, in gpuhunt's format."""
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}
"""With these variables, boto3 looks for credentials nowhere."""

_AS_THE_DRIVER_SAYS = {
    "T4": ("Tesla T4", 15360),
    "A10G": ("NVIDIA A10G", 23028),
    "H100": ("NVIDIA H100 80GB HBM3", 81559),
}
_LARGEST_DISK_GIB = 1
# A host's /dev is this machine's, so it gets a copy in which its disks can appear.
_PREPARE = r"""
set -e
mkdir /run/dev; mount -t tmpfs -o mode=755 tmpfs /run/dev; cp -ax /dev/. /run/dev
mount --bind /dev/pts /run/dev/pts; mount --bind /dev/shm /run/dev/shm; mount --move /run/dev /dev
mkdir -p /dev/disk/by-id
rm -f /usr/sbin/shutdown /usr/sbin/poweroff /usr/bin/systemctl
printf '#!/bin/sh\ntouch /shared/shutdown-%s\n' "$0" >/usr/sbin/shutdown
chmod 755 /usr/sbin/shutdown
"""
_RUN_USER_DATA = "cd /run; cat >user-data; chmod 700 user-data; ./user-data >boot.log 2>&1 || true"


class Machines(Lab):
    """Host 0 has the registry. Any other host is one instance."""

    def __init__(self):
        super().__init__(
            LAB_NAME=os.environ.get("AWS_LAB_NAME", "aws"),
            LAB_NET=os.environ.get("AWS_LAB_NET", "10.232.6"),
            LAB_PREFIX=os.environ.get("AWS_LAB_PREFIX", "labaws"),
        )
        self._numbers = itertools.cycle(range(1, 100))
        self._loops = {}
        with CATALOG.open() as file:
            self._shapes = {row["instance_name"]: row for row in csv.DictReader(file)}

    def next_number(self):
        return next(self._numbers)

    def start_registry(self):
        """The first engine does that, and two must not try at once."""
        self._run("start", 1)
        self._run("docker", 1)
        self.destroy(1)

    def boot(self, n, instance_type, user_data, has_docker):
        self._run("start", n)
        self.exec(n, "sh", "-c", _PREPARE, n)
        shape = self._shapes.get(instance_type, {})
        if gpu := _AS_THE_DRIVER_SAYS.get(shape.get("gpu_name")):
            self._run("gpu", n, gpu[0], shape["gpu_count"], gpu[1])
        if has_docker:
            self._run("docker", n)
        self.exec(n, "sh", "-c", _RUN_USER_DATA, stdin=user_data)

    def has_shut_down(self, n):
        return (self.shared / f"shutdown-{n}").exists()

    def destroy(self, n):
        self._run("kill", n)
        shutil.rmtree(self.folder / str(n), ignore_errors=True)
        (self.shared / f"shutdown-{n}").unlink(missing_ok=True)

    def plug(self, n, volume_id):
        """Whatever its size in EC2, the device has 1GB."""
        file = self.folder / f"{volume_id}.img"
        with file.open("ab") as image:
            image.truncate(_LARGEST_DISK_GIB * 1024**3)
        loop = self._loops[volume_id] = _losetup("--find", "--show", file)
        number = os.stat(loop).st_rdev
        appear = '[ -e "$0" ] || mknod "$0" b "$2" "$3"; ln -s "$0" "$1"'
        self.exec(
            n, "sh", "-c", appear, loop, _by_id(volume_id), os.major(number), os.minor(number)
        )

    def unplug(self, n, volume_id):
        if loop := self._loops.pop(volume_id, None):
            if (self.folder / f"{n}/pid").exists():
                self.exec(n, "rm", "-f", _by_id(volume_id))
            _losetup("--detach", loop)

    def down(self):
        images = list(self.folder.glob("vol-*.img"))
        for image in images:
            for loop in _losetup("--noheadings", "--output=NAME", "--associated", image).split():
                _losetup("--detach", loop)
        super().down()


def _by_id(volume_id):
    return f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume_id.replace('-', '')}"


def _losetup(*arguments):
    return subprocess.check_output(["losetup", *arguments], text=True).strip()


@contextlib.contextmanager
def open_aws():
    from tests.lab.aws_moto import Account

    with open_lab(Machines(), hosts=()) as machines:
        machines.start_registry()
        account = Account(machines)
        try:
            yield account
        finally:
            account.reset()
