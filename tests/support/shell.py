"""The installed `moorage` command, in a home and a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.embedded import stop_server
from moorage.client.sdk import Client
from moorage.wire.home import Home

PATIENCE_SECONDS = 60
COMMAND = Path(sys.executable).with_name("moorage")


def until(condition, patience_seconds=PATIENCE_SECONDS):
    """Return the first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < patience_seconds, "it never happened"
        # Asking takes CPU from what is awaited, so the pauses grow.
        time.sleep(min(0.02 + waited / 5, 0.5))
    return value


@dataclass(frozen=True)
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()


class Shell:
    def __init__(self, root, **env):
        self.folder = root / "work"
        self.folder.mkdir()
        self.home = Home(root / "home" / ".moorage")
        self.home.path.parent.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home.path.parent),
            "UV_OFFLINE": "1",
            **env,
        }
        self.api = Api(Connection(self.home, None), "main")
        self._children = []

    def __call__(self, *arguments, given=b"", env=None, command=COMMAND):
        done = subprocess.run(
            [command, *map(str, arguments)],
            input=given,
            capture_output=True,
            cwd=self.folder,
            env=self.env | (env or {}),
            timeout=2 * PATIENCE_SECONDS,
        )
        result = Result(done.returncode, done.stdout, done.stderr.decode())
        assert "Traceback" not in result.err, result.err
        return result

    def ok(self, *arguments, **options):
        result = self(*arguments, **options)
        assert result.status == 0, result.err
        return result

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json").out)

    def spawn(self, *arguments, stderr=subprocess.PIPE):
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            stdin=pipe,
            stdout=pipe,
            stderr=stderr,
            cwd=self.folder,
            env=self.env,
            # A test runner in the background ignores Ctrl-C, and its children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._children.append(child)
        return child

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def task(self, name, *commands, **fields):
        """Write a task's file, and return the file's name."""
        task = {"type": "task", "name": name, "commands": list(commands), **fields}
        return self.write(f"{name}.yml", yaml.safe_dump(task, sort_keys=False))

    def start_server(self):
        self.ok("ps")
        return self

    def submit(self, name, *commands, **fields):
        """Faster than `apply`, for runs that only set the scene."""
        task = {"type": "task", "name": name, "commands": list(commands), **fields}
        return self.api.apply_plan(self.api.get_plan({"configuration": task}))

    def post(self, route, **body):
        return Connection(self.home, None).post(f"/api/project/main/{route}", body)

    def finished(self, name):
        run = Client(self.api).runs[name]
        run.wait()
        return run.data

    def output(self, name, job=0):
        submission = self.api.get_run(name)["jobs"][job]["job_submissions"][-1]
        return b"".join(data for data, _ in self.api.output(submission["id"]))

    def printed(self, name, marker, job=0):
        return until(lambda: marker in (output := self.output(name, job)) and output)

    def kill_server(self):
        os.kill(self.home.find_server().pid, signal.SIGKILL)
        until(lambda: not self.home.has_server())

    def abort_runs(self):
        runs = Client(self.api).runs.list()
        for run in runs:
            run.stop(abort=True)
        for run in runs:
            run.wait()

    def close(self):
        if self.home.has_server():
            self.abort_runs()
        for child in self._children:
            with child:
                child.kill()
        stop_server(self.home)
        if self.home.log.exists():
            assert "Traceback" not in self.home.log.read_text()


def read_until(stream, marker):
    """Block until a child has written `marker`, and return all that it wrote."""
    seen = b""
    while marker not in seen:
        data = os.read(stream.fileno(), 65536)
        assert data, f"it ended after {seen!r}"
        seen += data
    return seen
