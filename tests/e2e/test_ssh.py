"""`moorage exec` and real OpenSSH, into two local jobs that all cases share."""

import os
import shutil
import socket
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from moorage.client.channel import JobRef
from moorage.client.command import Completed, run_command
from moorage.client.errors import ClientError
from moorage.control.keys import key_pair
from moorage.server.ssh.login import MOST_KEYS
from moorage.store.vault import Vault
from tests.support.shell import COMMAND, Shell, read_until
from tests.support.ssh import (
    ECHO_SERVER,
    Keyboard,
    OpenSsh,
    check_terminal,
    echoed,
    free_port,
    through_socks,
)

pytestmark = [
    pytest.mark.xdist_group("ssh"),
    pytest.mark.skipif(
        not all(map(shutil.which, ("ssh", "rsync", "busybox"))),
        reason="needs OpenSSH, rsync and busybox, which `make test LABS=1` installs",
    ),
]

NOISE = os.urandom(3 * 1024**2 + 1)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Run `box` has this machine's tools and an echo server. Run `bare` has only busybox.

    It lacks even `xargs`, as an image with only coreutils does.
    """
    root = tmp_path_factory.mktemp("ssh")
    (root / "bin").mkdir()
    subprocess.run(["busybox", "--install", "-s", root / "bin"], check=True)
    (root / "bin/xargs").unlink()
    with closing(Shell(root).start_server()) as shell:
        shell.submit("over", "true")
        shell.finished("over")
        shell.echo_port = free_port()
        env = {"ECHO": ECHO_SERVER, "A": "from the job"}
        shell.submit("box", f'{sys.executable} -c "$ECHO" {shell.echo_port}', env=env)
        busybox = {"env": {"PATH": str(root / "bin")}, "shell": "sh"}
        shell.submit("bare", "echo up", "sleep 900", **busybox)
        shell.printed("box", b"listening")
        shell.printed("bare", b"up")
        yield shell


@pytest.fixture(scope="module")
def ssh(shell):
    return OpenSsh(shell)


@pytest.fixture
def here(shell, tmp_path):
    shell.folder = tmp_path
    return tmp_path


COMMANDS = {
    "both streams and the status": ("echo out; echo err >&2; exit 3", b"", (3, b"out\n", b"err\n")),
    "the job's variables": ("echo $A $DSTACK_RUN_NAME", b"", (0, b"from the job box\n", b"")),
    "every byte, both ways": ("cat", NOISE, (0, NOISE, b"")),
    "input that it never reads": ("true", NOISE, (0, b"", b"")),
    "a signal": ("kill -9 $$", b"", (137, b"", b"")),
    "no terminal": ("test -t 0 || test -t 1", b"", (1, b"", b"")),
}


@pytest.mark.parametrize(("line", "given", "expected"), COMMANDS.values(), ids=list(COMMANDS))
def test_a_command(shell, ssh, line, given, expected):
    by_ssh = ssh("box", line, given=given)
    assert (by_ssh.status, by_ssh.raw, by_ssh.err.encode()) == expected
    by_us = run_command(shell.api, JobRef("box"), ["sh", "-c", line], given=given)
    assert by_us == Completed(*expected)


def test_exec_passes_arguments_input_and_status(shell):
    script = 'cat; echo "$1" >&2; exit 9'
    result = shell("exec", "box", "--", "sh", "-c", script, "sh", "a $b", given=NOISE)
    assert (result.status, result.raw, result.err) == (9, NOISE, "a $b\n")


def test_exec_takes_closed_streams_for_empty_ones(shell):
    line = '"$0" exec box -- sh -c "cat; echo out; exit 9" <&- >&-'
    result = shell("-c", line, COMMAND, command="sh")
    assert (result.status, result.err) == (9, "")


def test_ssh_commands_start_at_home_and_ours_in_the_working_directory(shell, ssh):
    runtime = shell.api.get_run("box")["latest_job_submission"]["job_runtime_data"]
    ours = run_command(shell.api, JobRef("box"), [], given=b"pwd -P; echo $HOME").stdout.decode()
    assert ours == f"{runtime['working_dir']}\n{ssh('box', 'pwd').out}"


@pytest.mark.parametrize("way", ["exec", "ssh"])
def test_a_shell_has_a_working_terminal(shell, ssh, way):
    command = [COMMAND, "exec"] if way == "exec" else ["ssh", *ssh.flags]
    with closing(Keyboard(shell, *command, "box")) as keyboard:
        check_terminal(keyboard)


def tree(root):
    return {
        str(path.relative_to(root)): (
            stat.S_IMODE(path.stat().st_mode),
            path.is_file() and (path.read_bytes(), int(path.stat().st_mtime)),
        )
        for path in root.rglob("*")
    }


COPIERS = {
    "scp": ("scp", "-rp", "box"),
    "scp with only busybox": ("scp", "-rp", "bare"),
    "scp's older protocol with only busybox": ("scp", "-Orp", "bare"),
    "rsync": ("rsync", "-a", "box"),
}


@pytest.mark.parametrize(("program", "flags", "host"), COPIERS.values(), ids=list(COPIERS))
def test_a_tree_is_copied_there_and_back(shell, ssh, here, program, flags, host):
    files = {"big": NOISE, "sub/-a $b 'c' *": b"odd", ".empty": b""}
    for name, content in files.items():
        os.utime(here / shell.write(f"from/{name}", content), (10**9, 10**9))
    (here / "from/big").chmod(0o751)
    copy, slash = getattr(ssh, program), "/" * (program == "rsync")
    there = copy(flags, f"from{slash}", f"{host}:{here}/there")
    back = copy(flags, f"{host}:{here}/there{slash}", "back")
    assert [(each.status, each.err) for each in (there, back)] == [(0, "")] * 2
    assert tree(here / "back") == tree(here / "there") == tree(here / "from")


@pytest.mark.parametrize("host", ["box", "bare"])
def test_sftp(shell, ssh, here, host):
    shell.write("whole", NOISE)
    shell.write("there/part", NOISE[:100_001])
    shell.write("half", NOISE[:70_001])
    shell.write(os.fsdecode(b"there/odd/line\nbreak\\n\xff"), "x")
    result = ssh.sftp(
        host,
        f"cd {here}/there",
        "reput whole part",
        "reget part half",
        "mkdir made",
        "rename part made/moved",
        "ln -s made/moved soft",
        "ln made/moved hard",
        "chmod 640 soft",
        "rm hard",
        "mkdir gone",
        "rmdir gone",
        "get -r odd",
        "df",
        "ls -l",
        "-get missing",
        "-put whole nowhere/file",
        "-rmdir made",
    )
    assert result.status == 0, result.err
    assert (here / "half").read_bytes() == (here / "there/soft").read_bytes() == NOISE
    assert stat.S_IMODE((here / "there/made/moved").stat().st_mode) == 0o640
    assert tree(here / "odd").keys() == tree(here / "there/odd").keys()
    listed = result.out.partition("ls -l\n")[2].partition("sftp>")[0].splitlines()
    assert [line[0] + line.split()[-1] for line in listed] == ["dmade", "dodd", "lsoft"]
    complaints = [line.rpartition(": ")[2].split('"')[-1] for line in result.err.splitlines()]
    assert complaints == [" not found.", "No such file or directory", "Failure"]


def test_a_full_disk_fails_the_copy(shell, ssh, here):
    assert ssh.scp(shell.write("note", "text"), "bare:/dev/full").status == 1


def test_an_editors_connection_forwards_to_the_job_and_nowhere_else(shell, ssh):
    fixed, socks = free_port(), free_port()
    with ssh.connected("-L", f"{fixed}:localhost:{shell.echo_port}", "-D", socks, "box") as child:
        assert echoed(fixed, NOISE) == NOISE
        assert echoed(through_socks(socks, "127.0.0.1", shell.echo_port), b"hello") == b"hello"
        with through_socks(socks, "elsewhere.invalid", 80):
            read_until(
                child.stderr, b'only to the job\'s own localhost, not to "elsewhere.invalid"'
            )
        with through_socks(socks, "localhost", closed := free_port()):
            read_until(child.stderr, b'Nothing listens on port %d in run "box".' % closed)


REFUSALS = {
    "a finished run": (JobRef("over"), 'Run "over" has ended: done.'),
    "an unknown run": (JobRef("boxx"), 'There is no run "boxx". Did you mean "box"?'),
    "an unknown replica": (JobRef("box", 0, 2), 'Run "box" has no replica 2.'),
    "an unknown job": (JobRef("box", 3, 0), 'Run "box" has no job 3 in replica 0.'),
}


@pytest.mark.parametrize(("job", "line"), REFUSALS.values(), ids=list(REFUSALS))
def test_what_cannot_be_entered_gives_one_line(shell, ssh, job, line):
    result = ssh("-l", f"main.{job.run_name}.{job.job_num}.{job.replica_num or 0}", "box", "true")
    assert (result.status, result.err) == (255, f"{line}\n")
    with pytest.raises(ClientError) as refusal:
        run_command(shell.api, job, ["true"])
    assert str(refusal.value) == line


def test_a_stranger_may_try_only_so_many_keys(shell, ssh, here):
    flags = []
    for number in range(MOST_KEYS):
        flags += [
            "-i",
            shell.write(f"key{number}", key_pair(str(number), Vault(here / "v")).private),
        ]
        (here / flags[-1]).chmod(0o600)
    result = ssh(*flags, "box", "true")
    assert (result.status, f"None of {MOST_KEYS} keys is known." in result.err) == (255, True)


def test_the_commands_refuse_in_one_line(shell):
    revoked = {"MOORAGE_SERVER_URL": shell.api.connection.url, "MOORAGE_TOKEN": "revoked"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        results = [
            shell("exec", "box", "--", "true", env=revoked),
            shell("attach", "over"),
            shell("apply", "-y", "-f", shell.task("late", "true"), "-p", f"{port}:80"),
        ]
    advice = "Choose another with -p LOCAL:80, or any with -p '*:80'."
    assert [(each.status, each.err) for each in results] == [
        (255, "Error: The token is missing or not valid.\n"),
        (1, 'Error: Run "over" has ended: done. To read its output: moorage logs over\n'),
        (1, f"Error: Local port {port} is in use. {advice}\n"),
    ]
    assert {run["run_spec"]["run_name"] for run in shell.api.list_runs()} == {"over", "box", "bare"}


def test_the_users_ssh_config_is_changed_only_on_a_yes(shell):
    file = shell.home.path.parent / ".ssh/config"
    file.parent.mkdir()
    file.write_text("Host mine\n")
    line = f'Include "{shell.home.ssh}/config"'
    assert shell.ok("ssh-config", given=b"y\n").err.endswith(f"{file}: {line}\n")
    assert file.read_text() == "Host mine\n"
    with closing(Keyboard(shell, COMMAND, "ssh-config")) as keyboard:
        keyboard.type(b"", b"[y/N]")
        keyboard.type(b"y\n")
        assert keyboard.wait() == 0
    assert file.read_text() == f"{line}\n\nHost mine\n"
