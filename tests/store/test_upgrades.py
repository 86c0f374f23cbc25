"""What an earlier version stored, and its running job, under this one."""

import json
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from moorage.client.connection import Connection
from moorage.store.backups import restore
from moorage.store.migrations import REVISIONS
from tests.support.shell import Shell, read_until

SAMPLES = sorted(Path(__file__).with_name("samples").iterdir())


def cut_to(old, new):
    """The new answer, less the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def start_old_job(sample, shell):
    shell.home.local_fleet.mkdir(mode=0o700)
    command = [sys.executable, "-I", "-S", sample / "agent", shell.home.local_fleet]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=shell.env, bufsize=0) as agent:
        agent.stdin.write((sample / "start").read_bytes())
        read_until(agent.stdout, b"result")


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.name)
def test_all_is_there_and_the_job_is_adopted(file, tmp_path, database_url):
    with closing(Shell(tmp_path, MOORAGE_DATABASE_URL=database_url or "")) as shell:
        home, sample = shell.home, tmp_path / "sample" if database_url else shell.home.data
        home.create()
        kinds = ("log", "event", "upload")
        home.server_settings.write_text("".join(f"{kind}_retention: off\n" for kind in kinds))
        with tarfile.open(file) as archive:
            archive.extractall(sample, filter="data")
        if database_url:
            restore(file, home.data, database_url)
        uploads = [path.read_bytes() for path in sample.glob("uploads/*/*")]
        start_old_job(sample, shell)
        read_until(shell.spawn("server", "--port", "0", "--local").stdout, b"token is in")

        for route, body, old in json.loads((sample / "answers.json").read_bytes()):
            assert cut_to(old, Connection(home, None).post(route, body)) == old
        assert (shell.output("done"), shell.output("failed")) == (b"hello\n", b"\xff")
        assert [path.read_bytes() for path in home.data.glob("uploads/*/*")] == uploads != []
        (home.path.parent / "go").touch()
        assert shell.finished("running")["latest_job_submission"]["exit_status"] == 7
        assert shell.output("running") == b"before\nafter\n"

        revision = file.name.partition(".")[0]
        was_migrated_in_place = revision != REVISIONS[-1] and not database_url
        assert (home.data / f"moorage.format-{revision}.db").exists() == was_migrated_in_place
