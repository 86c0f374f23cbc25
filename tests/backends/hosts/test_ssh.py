"""Reaching an agent over SSH, and each way in which that fails."""

import asyncio
import contextlib
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from moorage.backends.executor import Ending, HostKeyChanged, SshLogin, Unreachable
from moorage.backends.hosts.ssh import connect_ssh
from moorage.backends.hosts.ssh_library import asyncssh
from tests.backends.launches import IDLE, Story, output_until, run, script, story_of

JUMP, HOST = 3, 4
STRANGERS_KEY = asyncssh.generate_private_key("ssh-ed25519")
STRANGER = SshLogin("127.0.0.1", 22, "ada", STRANGERS_KEY.export_private_key().decode())
POLITE = f"trap 'echo bye; exit 3' TERM; echo hello; {IDLE}"

UNRESOLVED = "has a name that does not resolve. Check its spelling, or use its address."
REFUSED = "refused the connection. Check the port, and that sshd is running."
NO_ANSWER = "did not answer within 10s. Check that it is on, and that no firewall blocks the port."
NOT_SSH = (
    "does not answer as an SSH server. Check the port, and that sshd is not turning connections"
    " away (MaxStartups)."
)
KEY_REFUSED = (
    'refused the key for user "root". Check the user, and that the public key is in their'
    " ~/.ssh/authorized_keys."
)
NO_SHELL = (
    'does not run the commands of user "ada". Check that the user has a login shell, and no'
    " forced command or expired password."
)


async def failure_of(*route, kind=Unreachable):
    with pytest.raises(Unreachable) as failure:
        async with connect_ssh(route, "installation"):
            pass
    assert failure.type is kind
    return str(failure.value)


async def story_on(*route, text="id -un"):
    async with connect_ssh(route, "installation") as executor:
        return await run(executor, script(text))


def in_home(lab, text, n=HOST):
    return lab.exec(n, "runuser", "-u", "ada", "--", "sh", "-ec", f"cd /home/ada; {text}")


def fingerprint(host_key):
    listing = subprocess.check_output(["ssh-keygen", "-lf", "-"], input=host_key, text=True)
    return listing.split()[1]


@contextlib.asynccontextmanager
async def listener(reply, *, hangs_up=True):
    """The login for a port on loopback that answers every line with `reply`."""

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            await reader.readline()
            writer.write(reply)
            if not hangs_up:
                await reader.read()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield replace(STRANGER, port=server.sockets[0].getsockname()[1])


def test_the_import_is_silent():
    command = [sys.executable, "-W", "always", "-c", "import moorage.backends.hosts.ssh"]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""


REPLIES = {
    "a web server": (b"HTTP/1.1 400 Bad Request\r\n\r\n", NOT_SSH),
    "a port that hangs up": (b"", NOT_SSH),
    "a port that babbles": (b"\xff" * 100_000, NOT_SSH),
    "an sshd that hangs up": (
        b"SSH-2.0-OpenSSH_9.2\r\n",
        "broke off the login. Its sshd's log should say why.",
    ),
}


@pytest.mark.parametrize(("reply", "fault"), REPLIES.values(), ids=list(REPLIES))
async def test_a_port_with(reply, fault):
    async with listener(reply) as login:
        assert await failure_of(login) == f"Host 127.0.0.1 (port {login.port}) {fault}"


async def test_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        login = replace(STRANGER, port=reserved.getsockname()[1])
        assert await failure_of(login) == f"Host 127.0.0.1 (port {login.port}) {REFUSED}"
        assert await failure_of(login, login) == (
            f"Jump host 127.0.0.1 (port {login.port}) {REFUSED}"
        )


async def test_a_name_that_is_none():
    assert await failure_of(replace(STRANGER, hostname="a..b")) == f"Host a..b {UNRESOLVED}"


UNREADABLE_KEYS = {
    "empty": "",
    "a path": "~/.ssh/id_ed25519",
    "the public half": STRANGERS_KEY.export_public_key().decode(),
    "cut short": STRANGER.private_key[:200] + "\n-----END OPENSSH PRIVATE KEY-----\n",
    "behind a passphrase": STRANGERS_KEY.export_private_key("pkcs8-pem", "secret").decode(),
}


@pytest.mark.parametrize("key", UNREADABLE_KEYS.values(), ids=list(UNREADABLE_KEYS))
async def test_a_private_key_that_is(key):
    async with listener(b"") as login:
        assert await failure_of(replace(login, private_key=key)) == (
            f"Host 127.0.0.1 (port {login.port}) has a private key that can't be read."
            " Give one in OpenSSH or PEM format, without a passphrase."
        )


async def test_the_servers_own_ssh_folder_counts_for_nothing(lab, tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_ed25519").write_text(lab.key_file.read_text())
    (tmp_path / ".ssh/config").write_text("ProxyCommand false\n")
    (tmp_path / ".ssh/known_hosts").write_text(f"@revoked * {lab.host_key(HOST)}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    login = replace(lab.login(HOST), private_key=STRANGER.private_key)
    assert await failure_of(login) == f"Host {login.hostname} {KEY_REFUSED}"


KEY_KINDS = {"rsa in PEM": ("-t", "rsa", "-b", "2048", "-m", "PEM"), "ecdsa": ("-t", "ecdsa")}


@pytest.mark.parametrize("options", KEY_KINDS.values(), ids=list(KEY_KINDS))
async def test_a_private_key_of_kind(rough_lab, options):
    login = rough_lab.add_user(HOST, "ada")
    keygen = f"ssh-keygen -q {' '.join(options)} -N '' -f key"
    key = in_home(rough_lab, f"{keygen}; cp key.pub .ssh/authorized_keys; cat key")
    assert await story_on(replace(login, private_key=key)) == Story(b"ada\n")


async def test_a_jump_host_needs_no_shell_and_knows_names_that_we_do_not(rough_lab):
    jump = rough_lab.add_user(JUMP, "ada", shell="/usr/sbin/nologin")
    name = rough_lab.exec(HOST, "hostname")
    host = replace(rough_lab.add_user(HOST, "ada"), hostname=name.strip())
    assert await story_on(jump, host, text="hostname") == Story(name.encode())


BEHIND_A_JUMP = {
    "an unknown name": ({"hostname": "nowhere.invalid"}, "nowhere.invalid", UNRESOLVED),
    "a closed port": ({"port": 2222}, "{host} (port 2222)", REFUSED),
    "a wrong key": ({"private_key": STRANGER.private_key}, "{host}", KEY_REFUSED),
}


@pytest.mark.parametrize(
    ("changes", "name", "fault"), BEHIND_A_JUMP.values(), ids=list(BEHIND_A_JUMP)
)
async def test_behind_a_jump_host(lab, changes, name, fault):
    jump, host = lab.login(JUMP), lab.login(HOST)
    assert await failure_of(jump, replace(host, **changes)) == (
        f"Host {name.format(host=host.hostname)}, behind jump host {jump.hostname}, {fault}"
    )


async def test_a_jump_host_that_refuses_the_key(lab):
    jump = replace(lab.login(JUMP), private_key=STRANGER.private_key)
    assert await failure_of(jump, lab.login(HOST)) == f"Jump host {jump.hostname} {KEY_REFUSED}"


async def test_a_jump_host_that_will_not_forward(rough_lab):
    jump, host = rough_lab.add_user(JUMP, "ada"), rough_lab.login(HOST)
    in_home(rough_lab, "sed -i 's/^/no-port-forwarding /' .ssh/authorized_keys", JUMP)
    assert await failure_of(jump, host) == (
        f"Jump host {jump.hostname} won't forward to {host.hostname}. Allow that in its"
        " sshd_config (AllowTcpForwarding, PermitOpen) and in the key's options."
    )


PINS = {
    "none": ((None, None), ("ed25519", "ed25519")),
    "of two types": (("ecdsa", "ed25519"), ("ecdsa", "ed25519")),
    "for the host alone": ((None, "ecdsa"), ("ed25519", "ecdsa")),
}


@pytest.mark.parametrize(("pinned", "shown"), PINS.values(), ids=list(PINS))
async def test_each_hop_shows_its_key_with_pins(lab, installation_id, pinned, shown):
    route = [
        replace(lab.login(n), host_key=kind and f"{lab.host_key(n, kind)} a comment")
        for n, kind in zip((JUMP, HOST), pinned, strict=True)
    ]
    async with connect_ssh(route, installation_id) as executor:
        assert executor.host_keys == tuple(map(lab.host_key, (JUMP, HOST), shown))


@pytest.mark.parametrize(("n", "role"), [(JUMP, "Jump host"), (HOST, "Host")], ids=["jump", "host"])
async def test_a_changed_key_is_refused_before_any_login(rough_lab, n, role):
    def count_logins():
        return (rough_lab.folder / f"{n}/sshd.log").read_text().count("Accepted publickey")

    route = [replace(rough_lab.login(n), host_key=rough_lab.host_key(n)) for n in (JUMP, HOST)]
    pinned, logins = rough_lab.host_key(n), count_logins()
    rough_lab.rekey(n)
    assert await failure_of(*route, kind=HostKeyChanged) == (
        f"{role} {rough_lab.address(n)} showed the host key {fingerprint(rough_lab.host_key(n))},"
        f" but {fingerprint(pinned)} is pinned."
    )
    assert count_logins() == logins


async def test_a_pin_of_a_type_that_the_host_lacks_is_a_changed_key(lab):
    pinned = asyncssh.generate_private_key("ecdsa-sha2-nistp384").export_public_key().decode()
    assert await failure_of(replace(lab.login(HOST), host_key=pinned), kind=HostKeyChanged) == (
        f"Host {lab.address(HOST)} showed the host key {fingerprint(lab.host_key(HOST))},"
        f" but {fingerprint(pinned)} is pinned."
    )


OLD_PYTHON = "mkdir bin; printf '#!/bin/sh\\nprintf 3.6; exit 1\\n' >bin/python3; chmod +x bin/*"
ONLY_OWN_PROGRAMS = "echo PATH=/home/ada/bin >.bashrc"
ACCOUNTS = {
    "dash": ("/bin/dash", "true"),
    "zsh with a banner": ("/bin/zsh", "echo 'printf Welcome' >.zshenv"),
    "fish with a banner": (
        "/bin/fish",
        "mkdir -p .config/fish .local/share/fish/generated_completions;"
        " echo 'echo Welcome' >.config/fish/config.fish",
    ),
    "csh with a banner": ("/bin/tcsh", "echo 'echo Welcome' >.cshrc"),
    "a flood on both streams": (
        "/bin/bash",
        "echo 'head -c 3000000 /dev/urandom; head -c 9000000 /dev/zero >&2' >.bashrc",
    ),
    "an old python3 beside a new python3.11": (
        "/bin/bash",
        f"{OLD_PYTHON}; ln -s /usr/bin/python3 bin/python3.11; {ONLY_OWN_PROGRAMS}",
    ),
}


@pytest.mark.parametrize(("shell", "setup"), ACCOUNTS.values(), ids=list(ACCOUNTS))
async def test_an_ordinary_user_with(rough_lab, shell, setup):
    login = rough_lab.add_user(HOST, "ada", shell)
    in_home(rough_lab, setup)
    assert await story_on(login, text="/usr/bin/id -un") == Story(b"ada\n")


FAULTY_ACCOUNTS = {
    "no Python": (
        ONLY_OWN_PROGRAMS,
        'has no Python on the PATH of user "ada". Install Python 3.8 or later.',
    ),
    "an old Python": (
        f"{OLD_PYTHON}; {ONLY_OWN_PROGRAMS}",
        'has only Python 3.6 on the PATH of user "ada". Install Python 3.8 or later.',
    ),
    "a read-only home": (
        "chmod 555 .",
        'won\'t let user "ada" write to ~/.moorage-agent (Permission denied).'
        " Give that user a writable home.",
    ),
    "a forced command": ("sed -i 's/^/command=\"date\" /' .ssh/authorized_keys", NO_SHELL),
    "a login that exits, and leaves something running": (
        "echo 'cat <&0 3>&1 >/dev/null & exit' >.bashrc",
        NO_SHELL,
    ),
}


@pytest.mark.parametrize(("setup", "fault"), FAULTY_ACCOUNTS.values(), ids=list(FAULTY_ACCOUNTS))
async def test_a_user_with(rough_lab, setup, fault):
    login = rough_lab.add_user(HOST, "ada")
    in_home(rough_lab, setup)
    assert await failure_of(login) == f"Host {login.hostname} {fault}"


async def test_a_full_home_keeps_no_part_of_the_agent(rough_lab):
    login, root = rough_lab.add_user(HOST, "ada"), "/home/ada/.moorage-agent"
    rough_lab.exec(HOST, "mount", "--mkdir", "-t", "tmpfs", "-o", "size=8k,uid=ada", "tmpfs", root)
    rough_lab.on_mend(HOST, "umount", "--lazy", root)
    assert await failure_of(login) == (
        f'Host {login.hostname} has no room in the home of user "ada".'
        " Free some space for ~/.moorage-agent."
    )
    assert rough_lab.exec(HOST, "ls", "-A", root) == "installation\n"


async def test_first_connections_race_to_one_agent_that_is_not_sent_again(rough_lab):
    login = rough_lab.add_user(HOST, "ada")
    assert await asyncio.gather(*(story_on(login) for _ in range(4))) == [Story(b"ada\n")] * 4
    listing = "stat -c '%a %n' .moorage-agent; ls .moorage-agent | sed 's/-.*[.]pyz$//'"
    assert in_home(rough_lab, listing) == "700 .moorage-agent\nagent\ninstallation\n"

    in_home(rough_lab, "echo 'echo Welcome >&2' >.bashrc")
    in_home(rough_lab, "echo 'raise OSError(\"\\033damaged\")' | tee .moorage-agent/*.pyz")
    assert await failure_of(login) == (
        f"The agent on {login.hostname} failed to start (OSError: damaged). Check the host's"
        " Python, or delete ~/.moorage-agent/*.pyz there to have the agent sent again."
    )


async def test_a_reboot_breaks_the_connection_and_loses_the_job(rough_lab, installation_id):
    route = [rough_lab.login(HOST)]
    async with connect_ssh(route, installation_id) as executor:
        await executor.start(script(POLITE))
        await output_until(executor, b"hello\n")
        rough_lab.reboot(HOST)
        with pytest.raises(Unreachable, match=f"^The connection to {route[0].hostname} broke. "):
            await executor.describe()
    async with connect_ssh(route, installation_id) as executor:
        story = await story_of(executor)
    assert replace(story, message=None) == Story(b"hello\n", Ending.LOST, None)


async def test_silences(rough_lab, installation_id):
    """All that has to wait for a time limit, at once. Host 2 is cut for 10s, and host 4 for 30."""
    lab = rough_lab
    jump, brief, dead = lab.login(JUMP), lab.login(2), lab.login(HOST)
    absent = lab.login(50)
    stuck = lab.add_user(JUMP, "ada")
    in_home(lab, "echo 'cat >/dev/null' >.bashrc", JUMP)

    async with contextlib.AsyncExitStack() as stack:
        mute = await stack.enter_async_context(listener(b"", hangs_up=False))
        slow = await stack.enter_async_context(listener(b"SSH-2.0-Slow\r\n", hangs_up=False))
        surviving, direct, jumping = [
            await stack.enter_async_context(connect_ssh(route, installation_id))
            for route in ([brief], [dead], [jump, dead])
        ]
        await direct.start(script(POLITE))
        await output_until(direct, b"hello\n")
        async with connect_ssh([jump, dead], installation_id):
            lab.cut(HOST)  # Leaving this block must not wait for the host.
        lab.cut(2)

        async def outlast_a_cut():
            async with asyncio.TaskGroup() as group:
                story = group.create_task(run(surviving, script("echo through")))
                await failure_of(brief)
                lab.heal(2)
            return story.result()

        async def cause(executor):
            return str(await executor.wait_broken())

        broke = f"The connection to {dead.hostname} broke. Check the host and its network."
        behind = f"behind jump host {jump.hostname}"
        cases = {
            "a short cut": (outlast_a_cut(), Story(b"through\n")),
            "a dead link": (cause(direct), broke),
            "a dead link behind a jump": (cause(jumping), broke),
            "a host": (failure_of(dead), f"Host {dead.hostname} {NO_ANSWER}"),
            "a jump host": (failure_of(dead, jump), f"Jump host {dead.hostname} {NO_ANSWER}"),
            "an unused address behind a jump": (
                failure_of(jump, absent),
                f"Host {absent.hostname}, {behind}, can't be reached: there is no route to it."
                " Check its address, and that it is on.",
            ),
            "a mute port": (failure_of(mute), f"Host 127.0.0.1 (port {mute.port}) {NOT_SSH}"),
            "a slow sshd": (
                failure_of(slow),
                f"Host 127.0.0.1 (port {slow.port}) did not finish the login within 10s."
                " Check its load and its sshd.",
            ),
            "a stuck shell": (
                failure_of(stuck),
                f"Host {stuck.hostname} did not start the agent within 30s. Check that the home"
                ' of user "ada" responds, and that their shell\'s startup files wait for nothing.',
            ),
        }
        async with asyncio.timeout(90):
            outcomes = await asyncio.gather(*(outcome for outcome, _ in cases.values()))
        assert dict(zip(cases, outcomes, strict=True)) == {
            name: expected for name, (_, expected) in cases.items()
        }

    lab.heal(HOST)
    async with connect_ssh([dead], installation_id) as executor:
        await executor.stop("job", None)
        assert await story_of(executor) == Story(b"hello\nbye\n", Ending.STOPPED, 3)
