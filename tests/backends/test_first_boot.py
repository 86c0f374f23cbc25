"""The script runs only inside spare lab hosts, whose `shutdown` is a stand-in."""

import itertools
import subprocess
import uuid
from dataclasses import replace

import pytest

from moorage.backends.executor import HostKeyChanged, KeyPair, SshLogin, Unreachable
from moorage.backends.first_boot import first_boot_script
from moorage.backends.hosts.ssh import connect_ssh
from moorage.backends.hosts.ssh_library import asyncssh
from moorage.backends.provider import MachineOrder
from tests.backends.launches import output_until, run, script

LIMIT_SECONDS = 600
_NUMBERS = itertools.count(50)

# The watchdog's `sleep` ends when a test says so.
_PREPARE = r"""
set -e
mkdir /stand-ins; mkfifo /run/asleep /run/wake
tool() { printf '#!/bin/sh\n%s\n' "$2" >"/stand-ins/$1"; chmod 755 "/stand-ins/$1"; }
rm -f /usr/sbin/shutdown /usr/sbin/poweroff /usr/bin/systemctl
tool shutdown 'echo "$*" >/run/shutdown'
tool sleep 'echo "$1" >/run/asleep; read -r _ </run/wake'
tool systemctl 'echo "$*" >>/run/systemctl'
eval "$0"
"""
_PASS_TIME = """
passed=0
[ -e /run/nap ] || cat /run/asleep >/run/nap
while [ ! -e /run/shutdown ] && [ "$passed" -lt "$0" ]; do
  passed=$((passed + $(cat /run/nap))); echo >/run/wake; cat /run/asleep >/run/nap
done
[ ! -e /run/shutdown ] || echo "$passed"
"""
_AWAIT_SSHD = "until ss -Hltn 'sport = 22' | grep -q .; do sleep 0.02; done"
_PATH = "PATH=/stand-ins:/usr/sbin:/usr/bin"


def new_key(comment=None):
    key = asyncssh.generate_private_key("ssh-ed25519", comment=comment)
    return KeyPair(key.export_public_key().decode().strip(), key.export_private_key().decode())


def order_for(login_key, host_key, limit_seconds):
    return MachineOrder("token", "name", None, "zone", 0, login_key, host_key, limit_seconds)


class Machine:
    def __init__(self, lab):
        self.lab = lab
        self.number = next(_NUMBERS)
        self.login_key = new_key("""it's $(touch /run/pasted) "`touch /run/pasted`" """)
        self.host_key = new_key()
        self.login = SshLogin(
            lab.address(self.number), 22, "ubuntu", self.login_key.private, self.host_key.public
        )
        self._installation_id = str(uuid.uuid4())

    def sh(self, text, *arguments):
        return self.lab.exec(self.number, "sh", "-c", text, *arguments)

    def boot(self, steps="", limit_seconds=LIMIT_SECONDS):
        """As cloud-init would, after `steps` have altered the image."""
        self.sh(_PREPARE, steps)
        order = order_for(self.login_key.public, self.host_key, limit_seconds)
        text = """
            mkdir -p /var/lib/cloud/instance/scripts; cd /var/lib/cloud/instance
            tee user-data.txt user-data.txt.i obj.pkl >scripts/part-001; chmod 700 scripts/part-001
            env "$0" scripts/part-001 || true
        """
        user_data = first_boot_script(order, self.login.user)
        self.lab.exec(self.number, "sh", "-c", text, _PATH, stdin=user_data)
        self.sh(_AWAIT_SSHD)

    def reboot(self):
        self.lab.reboot(self.number)
        self.sh('mkfifo /run/asleep /run/wake; env "$0" /var/lib/cloud/scripts/per-boot/*', _PATH)

    def connect(self, **changes):
        return connect_ssh([replace(self.login, **changes)], self._installation_id)

    def pass_time(self, seconds=3 * LIMIT_SECONDS):
        """How many seconds it took to shut down, or None if it didn't."""
        passed = self.sh(_PASS_TIME, seconds)
        return int(passed) if passed else None


@pytest.fixture
def machine(lab):
    machine = Machine(lab)
    lab.power_on(machine.number)
    yield machine
    lab._run("kill", machine.number)


def test_the_script_fits_in_user_data():
    text = first_boot_script(order_for("ssh-rsa " + "A" * 1400, new_key(), 3600), "ubuntu")
    assert len(text.encode()) < 16_000
    subprocess.run(["sh", "-n"], input=text, text=True, check=True)


IMAGES = {
    "as it comes": "",
    "with no Ed25519 key": "sed -i /ed25519/d /etc/ssh/sshd_config",
    "with the user and a key of theirs": """
        useradd -m -p '*' ubuntu; mkdir ~ubuntu/.ssh
        printf 'ssh-rsa no-newline' >~ubuntu/.ssh/authorized_keys
    """,
}


@pytest.mark.parametrize("steps", IMAGES.values(), ids=list(IMAGES))
async def test_a_new_machine_becomes_a_host(machine, steps):
    old_key = machine.lab.host_key(machine.number)
    with pytest.raises(HostKeyChanged):
        async with machine.connect():
            pass
    machine.boot(steps, limit_seconds=None)

    async with machine.connect() as executor:
        assert (await run(executor, script("id -Gn"))).output == b"ubuntu docker\n"
    with pytest.raises(HostKeyChanged):
        async with machine.connect(host_key=old_key):
            pass
    secret = machine.host_key.private.splitlines()[3]
    places = "/etc/ssh /var/lib/cloud /var/lib/moorage* /var/log/moorage* /run /tmp /home/ubuntu"
    copies = machine.sh(f'grep -rlsF -D skip -- "$0" {places} | xargs stat -c %a:%U', secret)
    assert copies == "600:root\n"
    assert machine.sh("ls -d /run/pasted /var/lib/moorage* 2>/dev/null || true") == ""


ENGINES = {
    "is left alone where there is one": ("", ""),
    "is installed where there is none": (
        "rm /usr/sbin/dockerd",
        "-q update\n-q -y --no-install-recommends install docker.io\n",
    ),
    "is not waited for without a network": ("rm /usr/sbin/dockerd; status=100", "-q update\n"),
}


@pytest.mark.parametrize(("steps", "expected"), ENGINES.values(), ids=list(ENGINES))
def test_an_engine(machine, steps, expected):
    apt = 'tool apt-get "echo \\"\\$*\\" >>/run/apt; exit ${status:-0}"; touch /run/apt'
    machine.boot(f"{steps}\n{apt}", limit_seconds=None)
    assert machine.sh("cat /run/apt") == expected
    assert machine.login_key.public in machine.sh("cat ~ubuntu/.ssh/authorized_keys")


def test_systemd_runs_the_watchdog_where_there_is_one(machine):
    machine.boot("mkdir -p /run/systemd/system")
    assert machine.sh("cat /run/systemctl").splitlines() == [
        "enable --now --no-block moorage-watchdog.service",
        "try-restart ssh.service",
        "enable --now docker.service",
    ]
    command = machine.sh("sed -n s/^ExecStart=//p /etc/systemd/system/moorage-watchdog.service")
    machine.sh(f'env "$0" setsid -f {command.strip()} >/dev/null 2>&1', _PATH)
    assert machine.pass_time() == LIMIT_SECONDS


async def test_a_machine_whose_setup_failed_shuts_down(machine):
    machine.boot("tool useradd 'exit 1'")
    with pytest.raises(Unreachable, match="refused the key"):
        async with machine.connect():
            pass
    assert machine.pass_time() == LIMIT_SECONDS
    assert machine.sh("cat /run/shutdown") == "-h now\n"


def test_the_watchdog_survives_a_reboot(machine):
    machine.boot()
    machine.reboot()
    assert machine.pass_time() == LIMIT_SECONDS


async def test_only_requests_count_as_a_word_from_a_server(machine):
    machine.boot()
    async with machine.connect() as executor:
        for _ in range(3):
            assert machine.pass_time(LIMIT_SECONDS - 30) is None
            await executor.describe()
        # As if the clock had jumped back by years since.
        machine.sh("touch -d '+5 years' /var/lib/moorage-watchdog/activity")
        assert machine.pass_time() == LIMIT_SECONDS + 30


async def test_the_quiet_time_counts_from_the_end_of_the_last_job(machine):
    machine.boot()
    machine.sh("mkfifo -m 666 /tmp/finish")
    async with machine.connect() as executor:
        await executor.start(script("echo up; read -r _ </tmp/finish"))
        await output_until(executor, b"up")
    assert machine.pass_time() is None
    machine.sh("echo >/tmp/finish; flock /var/lib/moorage-watchdog/activity true")
    assert machine.pass_time() == LIMIT_SECONDS + 30
