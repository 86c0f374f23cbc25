"""A real server with several people on it."""

import json
from contextlib import asynccontextmanager

from moorage.backends.hosts.ssh_library import asyncssh
from moorage.client.accounts import Accounts
from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.settings import Login
from tests.server.proxy.real import Site

UPGRADE = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a2V5")
SOME_DAY = {"schedule": {"cron": "0 0 29 2 *"}}
"""It keeps a run unfinished where there is no fleet."""


class Person:
    def __init__(self, office, name, token, project):
        self.name = name
        self.token = token
        self.header = f"Authorization: Bearer {token}"
        self._office = office
        connection = Connection(office.home, Login(office.url, token))
        self.api, self.accounts = Api(connection, project), Accounts(connection, project)

    def ask(self, line, body=None, *headers):
        if body is None or isinstance(body, bytes):
            return self._office.ask(line, self.header, *headers, body=body or b"")
        return self.ask(line, json.dumps(body).encode(), "Content-Type: application/json", *headers)

    def submit(self, name, /, *, ssh_key_pub=None, **fields):
        configuration = {"type": "task", "name": name, "commands": ["sleep 900"], **fields}
        spec = {"configuration": configuration, "ssh_key_pub": ssh_key_pub}
        return self.api.apply_plan({"run_spec": spec, "current_resource": None}, force=True)

    def ssh_key(self):
        access = self.api.connection.post("/api/users/get_ssh_access", {})
        return asyncssh.import_private_key(access["private_key"])


class Office(Site):
    def __init__(self, root):
        super().__init__(root)
        self.root = Person(self, "admin", self.token, "main")
        self._ssh_port = int(self.home.last_ssh_port.read_text())

    def project(self, name):
        return Person(self, "admin", self.token, name)

    def hire(self, name, project, role="user", **fields):
        accounts = self.project(project).accounts
        token = accounts.create_user(name, **fields)["creds"]["token"]
        accounts.add_members(name, role=role)
        return Person(self, name, token, project)

    @asynccontextmanager
    async def ssh(self, username, key):
        async with asyncssh.connect(
            "127.0.0.1",
            self._ssh_port,
            username=username,
            client_keys=[key],
            known_hosts=None,
            config=None,
            agent_path=None,
        ) as connection:
            yield connection

    async def ssh_answer(self, username, key):
        """What a command is answered with. None if the key is refused."""
        try:
            async with self.ssh(username, key) as connection:
                done = await connection.run("echo in")
                return (done.stdout + done.stderr).strip()
        except asyncssh.PermissionDenied:
            return None


def new_key():
    return asyncssh.generate_private_key("ssh-ed25519")
