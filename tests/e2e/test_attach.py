"""Attached `apply` and `attach`, ours and dstack's, and the same on the labs."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.peer import PEER, peer_environment
from tests.support.shell import COMMAND, PATIENCE_SECONDS, read_until
from tests.support.ssh import ECHO_SERVER, Keyboard, OpenSsh, check_terminal, echoed, free_port

pytestmark = pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH")

NOISE = os.urandom(1024**2)


def echo_task(shell, name, port, python=sys.executable, **fields):
    return shell.task(name, f'{python} -c "$ECHO" {port}', env={"ECHO": ECHO_SERVER}, **fields)


def forwarded_port(child, port):
    said = read_until(child.stderr, b"to port %d.\n" % port)
    return int(re.search(rb"Forwarding 127.0.0.1:(\d+) to port %d" % port, said)[1])


def test_ports_outlast_a_restart_and_keys_do_not_outlast_their_token(fresh):
    port, own = free_port(), free_port()
    file = echo_task(fresh, "web", port, ports=[f"*:{port}", own, 10022])
    applied = fresh.spawn("apply", "-y", "-f", file)
    local = forwarded_port(applied, port)
    read_until(applied.stdout, b"listening\n")
    assert echoed(local, NOISE) == NOISE
    socket.create_server(("127.0.0.1", own)).close()  # It is left to the job.
    ssh = OpenSsh(fresh)

    fresh.home.token.write_text("a-new-token")
    fresh.kill_server()
    assert echoed(local, b"again") == b"again"
    assert ssh("web", "true").err.splitlines()[0] == (
        "Moorage does not know this key, or its token was revoked. To renew it: moorage ssh-config"
    )
    applied.send_signal(signal.SIGINT)
    assert applied.wait(PATIENCE_SECONDS) == 1

    attached = fresh.spawn("attach", "web", "--logs", "-p", f"{local}:{port}")
    assert read_until(attached.stdout, b"\n") == b"listening\n"
    assert echoed(local, b"once more") == b"once more"
    with ssh.connected("web") as child:
        fresh.api.stop_run("web", abort=True)
        assert child.wait(PATIENCE_SECONDS) != 0
    assert attached.wait(PATIENCE_SECONDS) == 1


def check_inside(shell, **fields):
    """All the ways in, on any backend whose image has Python."""
    file = echo_task(shell, "inside", 8000, "python3", ports=["*:8000"], **fields)
    applied = shell.spawn("apply", "-y", "-f", file)
    local = forwarded_port(applied, 8000)
    read_until(applied.stdout, b"listening\n")
    said = NOISE + b"over."  # Kubernetes passes no half-close on.
    assert echoed(local, said) == said

    result = shell("exec", "inside", "--", "sh", "-c", "cat; exit 3", given=NOISE)
    assert (result.status, result.raw) == (3, NOISE)
    with closing(Keyboard(shell, COMMAND, "exec", "inside")) as keyboard:
        check_terminal(keyboard)

    ssh, tunnel = OpenSsh(shell), free_port()
    assert ssh.scp(shell.write("noise", NOISE), "inside:/tmp/noise").status == 0
    assert ssh.scp("-O", "inside:/tmp/noise", "back").status == 0
    assert (shell.folder / "back").read_bytes() == NOISE
    with ssh.connected("-L", f"{tunnel}:localhost:8000", "inside") as child:
        assert echoed(tunnel, said) == said
        shell.api.stop_run("inside", abort=True)
        assert child.wait(PATIENCE_SECONDS) != 0
    assert applied.wait(PATIENCE_SECONDS) == 1


def test_inside_a_container_on_a_host(team):
    team.create_fleet("lab", 1)
    check_inside(team)


def test_inside_a_pod(on_kube):
    check_inside(on_kube)


@pytest.fixture
def dstack_attached(moorage, tmp_path):
    """Starts it. Its ssh knows our host key, as after a "yes", and stays out of the real ~/.ssh."""
    if not PEER.exists():
        pytest.skip("`make test LABS=1` installs dstack")
    access = moorage.api.connection.post("/api/users/get_ssh_access", {})
    known = moorage.write("known", "[{hostname}]:{port} {host_key}".format(**access))
    wrapper = tmp_path / moorage.write(
        "ssh", f'#!/bin/sh\nexec ssh -o UserKnownHostsFile={tmp_path / known} "$@"\n'
    )
    wrapper.chmod(0o755)
    home = moorage.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())
    children = []

    def start(*arguments):
        children.append(
            subprocess.Popen(
                [PEER / "dstack", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                cwd=tmp_path,
                env=moorage.env | env | {"DSTACK_SSH_CLIENT": str(wrapper)},
                start_new_session=True,
            )
        )
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.mark.compat
def test_dstack_applies_attached_and_gets_all_output(moorage, dstack_attached):
    port = free_port()
    bind = f"{sys.executable} -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"
    child = dstack_attached(
        "apply", "-y", "-f", moorage.task("quick", bind, "seq 50000", ports=[port])
    )
    output = child.communicate(timeout=PATIENCE_SECONDS)[0]
    assert child.returncode == 0, output
    assert b"".join(b"%d\n" % n for n in range(1, 50001)) in output


@pytest.mark.compat
def test_dstack_forwards_a_tasks_ports(moorage, dstack_attached):
    port, local = free_port(), free_port()
    moorage.ok("apply", "-dy", "-f", echo_task(moorage, "web", port, ports=[f"{local}:{port}"]))
    moorage.printed("web", b"listening")
    child = dstack_attached("attach", "web", "--logs", "--since", "1h")
    read_until(child.stdout, b"listening\n")
    assert echoed(local, NOISE) == NOISE
    moorage.api.stop_run("web", abort=True)
    assert child.wait(PATIENCE_SECONDS) == 1


@pytest.mark.compat
def test_dstack_opens_a_dev_environment(moorage, dstack_attached):
    file = moorage.write("desk.yml", "type: dev-environment\nname: desk\nide: vscode\n")
    child = dstack_attached("apply", "-y", "-f", file)
    read_until(child.stdout, b"ssh-remote+desk")
    settings = moorage.home.path.parent / ".dstack/ssh/config"
    name = moorage("-F", settings, "desk", "echo $DSTACK_RUN_NAME", command=moorage.folder / "ssh")
    assert name.out == "desk\n"
    moorage.api.stop_run("desk", abort=True)
    assert child.wait(PATIENCE_SECONDS) == 1


@pytest.mark.compat
def test_dstack_follows_a_service(moorage, dstack_attached):
    command = f"exec {sys.executable} -um http.server --bind 127.0.0.1 $PORT"
    file = moorage.task("site", command, type="service", port=free_port())
    child = dstack_attached("apply", "-y", "-f", file)
    # It puts the service's URL in place of the one that the job printed.
    read_until(child.stdout, b"/proxy/services/main/site/) ...")
    moorage.api.stop_run("site", abort=True)
    assert child.wait(PATIENCE_SECONDS) == 1
