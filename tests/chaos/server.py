"""A server in the foreground, on a port that outlasts it."""

import socket
import subprocess

import yaml

from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.errors import ServerUnreachable
from moorage.client.settings import Login
from tests.support.shell import COMMAND, Shell, until

_TOKEN = "chaos-token"


class Server:
    def __init__(self, root, settings):
        self._shell = shell = Shell(root)
        shell.home.create()
        shell.home.server_settings.write_text(yaml.safe_dump(settings))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        login = Login(f"http://127.0.0.1:{self.port}", _TOKEN)
        self.api = Api(Connection(shell.home, login), "main")
        self.log = root / "server.log"
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [COMMAND, "server", f"--port={self.port}", f"--token={_TOKEN}"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._shell.env,
            )

    def wait_until_up(self):
        until(self._answers)

    def kill(self):
        self._check_alive()
        self.close()

    def apply(self, configuration):
        file = self._shell.write("applied.yml", yaml.safe_dump(configuration))
        self._shell.ok("apply", "-y", "-f", file)

    def close(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        self._check_alive()
        try:
            return self.api.server_version()
        except ServerUnreachable:
            return None

    def _check_alive(self):
        assert self._process.poll() is None, f"The server ended by itself. See {self.log}."
