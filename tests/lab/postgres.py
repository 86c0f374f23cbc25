"""A real PostgreSQL that listens only on a socket in a folder of its own."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from moorage.store.tables import metadata
from tests.support.shell import until

# It refuses to run as root.
_USER = "postgres" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, folder, *, is_durable):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        assert found, "PostgreSQL is not installed: run `make labs`."
        self._programs, self._folder = found[-1], folder
        self._numbers = itertools.count()
        self._options = f"-k {folder} -c listen_addresses= -c fsync={is_durable}"
        if _USER:
            shutil.chown(folder, _USER)
        self._run("initdb", "--auth=trust", "--no-sync", "--encoding=UTF8", "--username=postgres")

    def start(self):
        self._run("pg_ctl", "--log", self._folder / "log", "--options", self._options, "start")

    def stop(self):
        self._run("pg_ctl", "--mode=immediate", "stop")

    @contextlib.contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def database(self):
        """The URL of an empty one."""
        name = f"test{next(self._numbers)}"
        self.ask(f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        yield self._url(name)
        self.ask(f"DROP DATABASE {name} WITH (FORCE)")

    def delete_rows(self, url):
        """And end its sessions, one of which may still hold the lock."""
        end_sessions = (
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        deletes = (f'DELETE FROM "{name}"' for name in metadata.tables)
        self.ask("; ".join([end_sessions, *deletes]), url=url)

    def ask(self, query, *values, url=None):
        with psycopg.connect(url or self._url("postgres"), autocommit=True) as connection:
            reply = connection.execute(query, values)
            return reply.fetchall() if reply.description else None

    def cut_active_server(self, url):
        """End the connection that holds the lock."""
        held = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted"
        ((pid,),) = until(lambda: self.ask(held, url=url))
        self.ask("SELECT pg_terminate_backend(%s, 60000)", pid)

    def _url(self, name):
        return f"postgresql://postgres@/{name}?host={self._folder}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=_USER, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def open_postgres(*, is_durable=False):
    with tempfile.TemporaryDirectory(dir=None if is_durable else "/dev/shm") as folder:
        postgres = Postgres(Path(folder), is_durable=is_durable)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
