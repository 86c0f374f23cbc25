"""Two servers on one PostgreSQL and one data folder, behind a load balancer."""

import contextlib
import json
import socket
import socketserver
import threading
from http.client import HTTPConnection

from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.settings import Login
from tests.support.shell import Shell, read_until, until
from tests.support.team import TeamShell


class Server(Shell):
    def __init__(self, root, database_url, data, settings):
        root.mkdir()
        super().__init__(root, MOORAGE_DATABASE_URL=database_url)
        self.home.create()
        self.home.data.symlink_to(data)
        self.home.server_settings.symlink_to(settings)
        self.port = None

    def start(self):
        """Returns once it serves or stands by."""
        self.process = self.spawn("server", "--port", "0")
        read_until(self.process.stdout, b"http://")
        self.port = int(self.home.find_server().url.rpartition(":")[2])

    def health(self, patience_seconds=30):
        http = HTTPConnection("127.0.0.1", self.port, timeout=patience_seconds)
        with contextlib.closing(http), contextlib.suppress(OSError):
            http.request("GET", "/healthcheck")
            reply = http.getresponse()
            return reply.status, json.load(reply)["status"]
        return None

    def wait_until_active(self):
        until(lambda: self.health() == (200, "running"))

    def close(self):
        for child in self._children:
            with child:
                child.kill()
                assert child.stderr.closed or b"Traceback" not in child.stderr.read()


class _Balanced(socketserver.BaseRequestHandler):
    def handle(self):
        healthy = (s for s in self.server.servers if s.port and s.health(1) == (200, "running"))
        if chosen := next(healthy, None):
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", chosen.port)) as upstream,
            ):
                threading.Thread(target=_copy, args=(self.request, upstream), daemon=True).start()
                _copy(upstream, self.request)


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


@contextlib.contextmanager
def open_pair(root, lab, database_url):
    """A user's shell, the active server and the standby."""
    user, data = TeamShell(root, lab), root / "shared"
    data.mkdir()
    servers = [Server(root / name, database_url, data, user.home.server_settings) for name in "ab"]
    with contextlib.ExitStack() as stack:
        balancer = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Balanced))
        balancer.servers, balancer.daemon_threads = servers, True
        threading.Thread(target=balancer.serve_forever).start()
        stack.callback(balancer.shutdown)
        for server in servers:
            stack.callback(server.close)
            server.start()
        url = f"http://127.0.0.1:{balancer.server_address[1]}"
        token = servers[0].home.token.read_text()
        user.env |= {"MOORAGE_SERVER_URL": url, "MOORAGE_TOKEN": token}
        user.api = Api(Connection(user.home, Login(url, token)), "main")
        stack.callback(user.close)
        yield user, *servers
        user.remove_fleets()
