"""A real server whose services run `replica.py`, and a client that adds nothing to a request."""

import json
import socket
import sys
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from pathlib import Path
from typing import NamedTuple

from tests.support.shell import PATIENCE_SECONDS, Shell, until

REPLICA = Path(__file__).with_name("replica.py")


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def cause(self):
        return self.status, self.json["detail"][0]["msg"]


def read_reply(sock, method="GET"):
    with closing(HTTPResponse(sock, method=method)) as reply:
        reply.begin()
        return Reply(reply.status, reply.getheaders(), reply.read())


class Site(Shell):
    def __init__(self, root):
        super().__init__(root)
        self.home.create()
        self.home.server_settings.write_text("proxy_domain: Apps.test\n")
        self.start_server()
        self.url = self.home.find_server().url
        self.token = self.home.token.read_text()
        self.member = f"Authorization: Bearer {self.token}"

    def serve(self, name, **fields):
        # The mention of PORT lets replicas share this machine.
        command = f"exec {sys.executable} -P {REPLICA} $PORT"
        probe = {"type": "http", "url": "/state", "interval": "1s"}
        service = {"type": "service", "name": name, "port": 18400, "commands": [command]}
        service |= {"probes": [probe], "resources": {"cpu": "0..", "memory": "0.."}, **fields}
        self.api.apply_plan(self.api.get_plan({"configuration": service}))

    def wait_for(self, name):
        until(lambda: self.ask(f"GET /proxy/services/main/{name}/state", self.member).status == 200)

    @contextmanager
    def connect(self):
        port = int(self.url.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as sock:
            yield sock

    @contextmanager
    def begin(self, line, *headers, host="here"):
        with self.connect() as sock:
            lines = [f"{line} HTTP/1.1", f"Host: {host}", *headers, "", ""]
            sock.sendall("\r\n".join(lines).encode("latin-1"))
            yield sock

    def ask(self, line, *headers, body=b"", host="here"):
        if body and not any(each.startswith("Transfer-Encoding") for each in headers):
            headers = (*headers, f"Content-Length: {len(body)}")
        with self.begin(line, *headers, host=host) as sock:
            sock.sendall(body)
            return read_reply(sock, line.split()[0])
