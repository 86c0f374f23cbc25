"""`MOORAGE_HOME`, where a server and the clients on its machine find each other."""

import json
import os
from pathlib import Path
from typing import NamedTuple


class Address(NamedTuple):
    url: str
    pid: int
    is_embedded: bool
    is_standby: bool = False


class Home:
    def __init__(self, path: Path | None = None) -> None:
        path = path or Path(os.environ.get("MOORAGE_HOME") or "~/.moorage")
        self.path = path.expanduser().absolute()
        self.client_settings = self.path / "config.yml"
        self.ssh = self.path / "ssh"
        self.server = self.path / "server"
        self.server_settings = self.server / "config.yml"
        self.data = self.server / "data"
        self.local_fleet = self.server / "local"
        self.token = self.data / "token"
        self.certificate = self.server / "certificate.pem"
        self.last_port = self.server / "port"
        self.last_ssh_port = self.server / "ssh-port"
        self.last_console_port = self.server / "console-port"
        self.log = self.server / "server.log"
        self.address = self.server / "address.json"
        """Written once the server answers. It holds only while `server_lock` is held."""
        self.server_lock = self.server / "server.lock"
        self.start_lock = self.server / "start.lock"
        """Held while starting or replacing a server, so that two commands at once start one."""

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.server.mkdir(mode=0o700, exist_ok=True)

    def has_server(self) -> bool:
        """Whether another process holds the lock, which a server does from first to last."""
        try:
            with self.server_lock.open("r+b") as lock:
                try:
                    os.lockf(lock.fileno(), os.F_TEST, 0)
                except (BlockingIOError, PermissionError):
                    return True
        except FileNotFoundError:
            pass
        return False

    def find_server(self) -> Address | None:
        try:
            return Address(**json.loads(self.address.read_bytes())) if self.has_server() else None
        except FileNotFoundError:
            return None
