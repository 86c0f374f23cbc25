"""A webhook's receiver on loopback, whose every answer the test gives."""

import json
import socket
from contextlib import contextmanager
from http.client import parse_headers
from typing import NamedTuple

from tests.support.shell import PATIENCE_SECONDS

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Request(NamedTuple):
    line: str
    headers: dict
    body: dict
    connection: socket.socket


class Receiver:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE_SECONDS)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    @contextmanager
    def request(self):
        connection, _ = self._listener.accept()
        connection.settimeout(PATIENCE_SECONDS)
        with connection, connection.makefile("rb") as stream:
            line, headers = stream.readline().decode().strip(), parse_headers(stream)
            body = json.loads(stream.read(int(headers["Content-Length"])))
            yield Request(line, dict(headers), body, connection)

    def answer(self, reply=OK):
        with self.request() as request:
            request.connection.sendall(reply)
            return request

    def close(self):
        self._listener.close()
