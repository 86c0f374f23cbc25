"""Real file systems, on loop devices that each test creates and detaches."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from moorage.backends.executor import DiskMount, Ending, Ready
from tests.backends.hosts.engines import run_all
from tests.backends.launches import IDLE, Story, first_fact, never_ran, output_until, run, story_of

# `table` writes a DOS partition table, with 4 MiB for each entry from the first MiB on.
_PRELUDE = r"""
set -e
disk=$0
put() { dd of="$disk" bs=1 seek="$1" conv=notrunc,fsync status=none; }
table() {
  python3 -c 'import struct, sys
for n in range(int(sys.argv[1])):
    sys.stdout.buffer.write(struct.pack("<4xB3xII", 0x83, 2048 + n * 8192, 8192))' "$1" | put 446
  printf '\125\252' | put 510
  [ "$1" = 0 ] || partx --update "$disk"
}
fill() { files=$(mktemp -d); echo kept >"$files/old"; mkfs.ext4 -q -d "$files" "$1"; }
"""


class Disks:
    def __init__(self, lab, folder):
        self._lab = lab
        self._folder = folder
        self.files = {}

    def new(self, steps="", mib=16):
        file = self._folder / f"disk{len(self.files)}"
        with file.open("wb") as opened:
            opened.truncate(mib << 20)
        attach = ["losetup", "--find", "--show", "--partscan", file]
        device = subprocess.check_output(attach, text=True).strip()
        self.files[device] = file
        self._lab.exec(1, "sh", "-c", _PRELUDE + steps, device)
        return device

    def digest(self, device):
        return hashlib.sha256(Path(device).read_bytes()).hexdigest()


@pytest.fixture
def disks(lab, tmp_path):
    disks = Disks(lab, tmp_path)
    yield disks
    for device in disks.files:
        subprocess.run(["losetup", "--detach", device], check=True)


def job(host, text, device, attempt_id="job", may_format=True, user=None, **fields):
    disk = DiskMount(("/dev/disk/by-id/absent", device), "/data", may_format)
    return host.job(text, attempt_id, {"disks": (disk,), "user": user}, **fields)


def mounted(host):
    """What any process of the host has mounted, of all that the agent mounts."""
    return host.exec("sh", "-c", "grep -hs ' /dev/loop' /proc/*/mountinfo | sort -u").splitlines()


def refusal(why):
    return never_ran(Ending.SETUP_FAILED, f"volumes: the disk for /data {why}.")


async def test_a_new_encrypted_disk_counts_as_blank(docker_host, disks):
    device = disks.new('head -c 16777216 /dev/urandom | dd of="$disk" bs=1M status=none')
    async with docker_host.connect() as executor:
        assert await run(executor, job(docker_host, "ls -A /data", device)) == Story()


async def test_a_blank_disk_is_formatted_once_for_any_user(host, disks):
    device = disks.new()
    async with host.connect() as executor:
        first = job(host, "ls -A /data; echo kept >/data/new", device, user="ada")
        assert await run(executor, first) == Story()
        assert mounted(host) == []
        assert await run(executor, job(host, "cat /data/new", device, "next")) == Story(b"kept\n")


NOT_BLANK = refusal("has no file system, but is not blank. Make one on it, or use another")
CONTENTS = {
    "a file system": ('fill "$disk"', Story(b"kept\n")),
    "one partition with a file system": ('table 1; fill "${disk}p1"', Story(b"kept\n")),
    "one empty partition": (
        "table 1",
        refusal("has a partition with no file system. Make one on it, or use another"),
    ),
    "two partitions": (
        'table 2; fill "${disk}p1"',
        refusal("has 2 partitions, and only a sole one can be mounted"),
    ),
    "an empty partition table": (
        "table 0",
        refusal("has 0 partitions, and only a sole one can be mounted"),
    ),
    "swap": ('mkswap -q "$disk"', refusal("holds swap, which is not a file system")),
    "one byte in the middle": ("printf x | put 9000001", NOT_BLANK),
    "one byte at the end": ("printf x | put 16777215", NOT_BLANK),
    "a file system that lost its superblock": (
        'fill "$disk"; head -c 1024 /dev/zero | put 1024',
        NOT_BLANK,
    ),
    "two signatures": (
        r"""fill "$disk"; printf _BHRfS_M | put 65600""",
        refusal("has the signatures of several file systems. `wipefs` lists them"),
    ),
}


async def test_data_is_never_formatted_over(docker_host, disks):
    devices = {name: disks.new(steps) for name, (steps, _) in CONTENTS.items()}
    refused = [devices[name] for name, (_, story) in CONTENTS.items() if story.message]
    before = list(map(disks.digest, refused))
    launches = {name: job(docker_host, "cat /data/old", each) for name, each in devices.items()}
    assert await run_all(docker_host, launches) == {
        name: story for name, (_, story) in CONTENTS.items()
    }
    assert list(map(disks.digest, refused)) == before
    assert mounted(docker_host) == []


async def test_what_else_leaves_a_blank_disk_alone(docker_host, disks):
    host, device = docker_host, disks.new()
    before = disks.digest(device)
    async with host.connect() as executor:
        assert await run(executor, job(host, "true", device, "adopted", may_format=False)) == (
            refusal("is blank, and may not be formatted. Make a file system on it")
        )
        assert await run(executor, job(host, "true", "/dev/null", "other")) == (
            refusal("should be /dev/null, which is not a block device")
        )
        host.lab.put(1, "/usr/local/sbin/blkid", "#!/bin/sh\necho I/O error >&2; exit 2")
        assert await run(executor, job(host, "true", device, "failing")) == (
            refusal("could not be examined: I/O error")
        )
    assert disks.digest(device) == before


async def test_a_disk_is_awaited_and_mounted_before_the_gate(docker_host, disks):
    host, device = docker_host, disks.new()
    async with host.connect() as executor:
        await executor.start(job(host, "true", "/run/late", gated=True))
        await executor.start(job(host, "true", "/run/never", "stopped"))
        await executor.stop("stopped", 10)
        assert await story_of(executor, "stopped") == never_ran(Ending.STOPPED)

        host.exec("ln", "-s", device, "/run/late")
        host.lab.on_mend(host.number, "rm", "/run/late")
        assert await first_fact(executor) == Ready()
        second = await run(executor, job(host, "true", device, "second"))
        assert second.message.startswith("volumes: the disk for /data is already mounted")
        await executor.stop("job", 10)
        assert (await story_of(executor)).ending == Ending.STOPPED
        assert mounted(host) == []


_KILL_SUPERVISOR = r"""
kill -KILL "$(ss -Hxlp | sed -n 's|.*spools/job\..*pid=\([0-9]*\).*|\1|p')"
"""
_HOLD = 'cd "$(findmnt -no TARGET "$0")" && setsid -f sh -c "$1" >/dev/null 2>&1'


async def test_a_disk_is_unmounted_after_its_supervisor_was_killed(docker_host, disks):
    host, device = docker_host, disks.new()
    host.login = host.lab.add_user(host.number, "grace")
    host.exec("usermod", "-aG", "docker", "grace")
    async with host.connect() as executor:
        denied = await run(executor, job(host, "true", device, "denied"))
        assert denied.message.startswith("volumes: the disk for /data could not be examined: sudo")
        host.lab.put(host.number, "/etc/sudoers.d/grace", "grace ALL=(ALL) NOPASSWD:ALL\n")

        await executor.start(job(host, f"echo kept >/data/new; echo up; {IDLE}", device))
        await output_until(executor, b"up")
        host.exec("sh", "-c", _KILL_SUPERVISOR)
        assert (await story_of(executor)).ending == Ending.LOST
        assert mounted(host) == []
        await executor.forget("job")
        assert await run(executor, job(host, "cat /data/new", device, "next")) == Story(b"kept\n")


async def test_a_stranger_in_the_disk_does_not_hold_up_the_ending(docker_host, disks):
    host, device = docker_host, disks.new()
    host.exec("mkfifo", "/run/leave")
    async with host.connect() as executor:
        await executor.start(job(host, f"echo kept >/data/new; echo up; {IDLE}", device))
        await output_until(executor, b"up")
        host.exec("sh", "-c", _HOLD, device, "read -r _ </run/leave")
        host.lab.on_mend(host.number, "sh", "-c", "echo >/run/leave; rm /run/leave")
        await executor.stop("job", 0)
        assert (await story_of(executor)).ending == Ending.STOPPED
    assert mounted(host) == []
    assert b"kept\n" in disks.files[device].read_bytes()
