"""OpenSSH's commands with our settings alone, and things to say through a forwarded port."""

import os
import pty
import socket
import subprocess
import termios
from contextlib import contextmanager, suppress
from functools import partial

from tests.support.shell import PATIENCE_SECONDS, read_until, until

ECHO_SERVER = """
import socket, sys, threading
def echo(line):
    with line:
        heard = b""
        while not heard.endswith(b"over.") and (data := line.recv(1 << 20)):
            heard += data
        line.sendall(heard)
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    while True:
        threading.Thread(target=echo, args=[server.accept()[0]]).start()
"""
"""It answers only once it has been told that no more is to come, by a half-close or by "over."."""


class OpenSsh:
    def __init__(self, shell):
        shell.ok("ssh-config")
        self._shell = shell
        # ssh finds ~/.ssh through the user database and not through HOME. -F keeps it out.
        self.flags = ["-F", str(shell.home.ssh / "config"), "-o", "BatchMode=yes"]
        self.scp = partial(shell, *self.flags, command="scp")
        self.rsync = partial(shell, "-e", " ".join(["ssh", *self.flags]), command="rsync")

    def __call__(self, *arguments, **options):
        return self._shell(*self.flags, *arguments, command="ssh", **options)

    def sftp(self, host, *lines):
        batch = "\n".join(lines).encode()
        return self._shell(*self.flags, "-b", "-", host, command="sftp", given=batch)

    @contextmanager
    def connected(self, *arguments):
        """Its forwardings are up, and its shell reads from a pipe, as a remote editor's does."""
        pipe = subprocess.PIPE
        command = ["ssh", *self.flags, "-T", *map(str, arguments)]
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=self._shell.env, bufsize=0
        ) as child:
            try:
                child.stdin.write(b"echo ready\n")
                read_until(child.stdout, b"ready\n")
                yield child
            finally:
                child.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def echoed(line, data):
    """`line` is a socket, or a port of this machine."""
    if isinstance(line, int):
        line = socket.create_connection(("127.0.0.1", line), PATIENCE_SECONDS)
    with line:
        line.sendall(data)
        line.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: line.recv(1 << 20), b""))


def through_socks(proxy_port, host, port):
    line = socket.create_connection(("127.0.0.1", proxy_port), PATIENCE_SECONDS)
    line.sendall(b"\5\1\0")
    line.recv(2)
    line.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2))
    line.recv(10)
    return line


class Keyboard:
    """A command in a terminal of 100 columns and 30 rows."""

    def __init__(self, shell, *command):
        ours, theirs = pty.openpty()
        self._terminal = os.fdopen(ours, "r+b", buffering=0)
        self.resize(100, 30)
        self.child = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=shell.folder,
            env=shell.env | {"TERM": "vt100"},
        )
        os.close(theirs)

    def resize(self, columns, rows):
        termios.tcsetwinsize(self._terminal, (rows, columns))

    def type(self, keys, awaited=b""):
        self._terminal.write(keys)
        return read_until(self._terminal, awaited)

    def wait(self):
        with suppress(OSError):
            while self._terminal.read(65536):
                pass
        return self.child.wait(PATIENCE_SECONDS)

    def close(self):
        self.child.kill()
        self.child.wait()
        self._terminal.close()


def check_terminal(keyboard):
    """Its kind, its size before and after a change, Ctrl-C, and the exit status."""
    assert b"vt100 30 100" in keyboard.type(b"echo $TERM $(stty size) $((1+1)).\n", b" 2.")
    keyboard.resize(120, 40)
    until(lambda: b"40 120" in keyboard.type(b"echo $(stty size) $((1+2)).\n", b" 3."))
    keyboard.type(b"sh -c 'echo $((2+2)).; exec sleep 900'\n", b"4.")
    keyboard.type(b"\x03", b"^C")
    keyboard.type(b"exit 7\n")
    assert keyboard.wait() == 7
