"""Services through the installed command: on this machine, on SSH hosts and on Kubernetes."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Event

import pytest

from tests.support.shell import PATIENCE_SECONDS, read_until, until

APP = """
import os, sys, time
sys.excepthook = lambda kind, error, _: print(f"{kind.__name__}: {error}")
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
version, port, ready_at = sys.argv[1], int(sys.argv[2]), time.monotonic() + 0.5

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = f"{version} {os.environ['DSTACK_JOB_ID']}".encode()
        self.send_response(200 if time.monotonic() > ready_at else 500)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
    def do_HEAD(self):
        self.close_connection = True
    def log_message(self, *_):
        pass

print("starting", version)
ThreadingHTTPServer(("0.0.0.0", port), Handler).serve_forever()
"""


def service(shell, command, **fields):
    usual = {
        "type": "service",
        "port": 18500,
        "files": [shell.write("app.py", APP)],
        "probes": [{"type": "http", "interval": "1s"}],
        "resources": {"cpu": "0..", "memory": "0.1GB..", "disk": "0.."},
    }
    return shell.task("web", f"exec python3 app.py {command}", **usual | fields)


def start(shell, command, **fields):
    shell.ok("apply", "-yd", "-f", service(shell, command, **fields))
    shell.ok("wait", "--ready", "web")


def get(shell):
    address = shell.home.find_server().url.removeprefix("http://")
    headers = {"Authorization": f"Bearer {shell.home.token.read_text()}"}
    with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", "/proxy/services/main/web/", headers=headers)
        reply = connection.getresponse()
        return (reply.status, *reply.read().decode().split(" ", 1))


@contextmanager
def steady_requests(shell):
    """Yields a list that ends up with the status and version of each answer."""
    answers, is_over = [get(shell)[:2]], Event()

    def send():
        while not is_over.wait(0.02):
            answers.append(get(shell)[:2])
        answers.append(get(shell)[:2])

    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send)
        try:
            yield answers
        finally:
            is_over.set()
    sending.result()


@pytest.fixture
def on_hosts(team):
    """Containers that share their hosts, on one inner port."""
    team.create_fleet("lab", 1, 2, blocks=2)
    return team


@pytest.mark.parametrize(("where", "replicas"), [("moorage", 1), ("on_hosts", 2), ("on_kube", 2)])
def test_s1_s2_no_request_fails_through_a_good_update_and_a_broken_one(request, where, replicas):
    shell = request.getfixturevalue(where)
    start(shell, "v1 $PORT", replicas=replicas)
    assert len({get(shell) for _ in range(4)}) == replicas

    with steady_requests(shell) as answers:
        good = shell.ok("apply", "-y", "-f", service(shell, "v2 $PORT", replicas=replicas))
        broken = shell("apply", "-y", "-f", service(shell, "v3 x$PORT", replicas=replicas))
    assert (set(answers), answers[-1]) == ({(200, "v1"), (200, "v2")}, (200, "v2"))
    assert "Each replica serves until its successor is ready" in good.out
    assert broken.status == 1
    assert 'Service "web" could not be updated: replica' in broken.err
    assert "ValueError: invalid literal" in broken.err
    assert f"running ({replicas}/{replicas} ready)" in shell.ok("ps").out
    assert shell.ok("logs", "web").out == "starting v2\n"


@pytest.mark.parametrize("where", ["moorage", "on_hosts", "on_kube"])
def test_s3_a_request_wakes_a_service_that_has_no_replica(request, where):
    shell = request.getfixturevalue(where)
    start(shell, "v1 $PORT", replicas="0..2", scaling={"metric": "rps", "target": 10})
    assert shell.api.get_run("web")["status"] == "pending"
    assert get(shell)[:2] == (200, "v1")


def test_p1_replicas_go_to_the_fleet_that_holds_them_all_and_again_after_a_stop(team):
    team.create_fleet("one", 1, runtime="process")
    team.create_fleet("two", 2, 3, runtime="process")
    for _ in range(2):
        team.ok("apply", "-yd", "--force", "-f", service(team, "v1 18500", replicas=2))
        team.ok("wait", "--ready", "web")
        assert team.instances("two", "status") == [("busy",), ("busy",)]

    team.api.stop_run("web")
    refused = team("apply", "-yd", "-n", "large", "-f", service(team, "v1 18500", replicas=3))
    assert 'fleet "two" has 2 instances, which could hold 2 of the 3 replicas' in refused.err
    assert team.api.get_run("large")["jobs"][0]["job_submissions"][0]["started_at"] is None


def test_a_fixed_port_stops_then_starts_and_requests_wait(moorage):
    start(moorage, "v1 18501", port=18501)
    with steady_requests(moorage) as answers:
        updated = moorage.ok("apply", "-y", "-f", service(moorage, "v2 18501", port=18501))
    assert "Each replica will stop, then start" in updated.out
    assert set(answers) == {(200, "v1"), (200, "v2")}


def test_a_replica_and_its_url_outlive_the_server(fresh):
    start(fresh, "v1 $PORT")
    url, answer = fresh.home.find_server().url, get(fresh)
    fresh.kill_server()
    assert (fresh.start_server().home.find_server().url, get(fresh)) == (url, answer)


def test_attached_apply_shows_the_url_the_output_and_the_status(moorage):
    applying = moorage.spawn("apply", "-y", "-f", service(moorage, "v1 $PORT"))
    assert b"/proxy/services/main/web/" in read_until(applying.stdout, b"starting v1")
    read_until(applying.stderr, b'Service "web" has 1 of 1 replica ready.')
    moorage.ok("apply", "-y", "-f", service(moorage, "v2 $PORT"))
    read_until(applying.stdout, b"starting v2")
    applying.send_signal(signal.SIGINT)
    assert (applying.wait(PATIENCE_SECONDS), get(moorage)[:2]) == (1, (200, "v2"))


def test_a_probe_takes_variables_of_the_shell(moorage):
    probe = {"type": "http", "headers": [{"name": "Key", "value": "${{ env.KEY }}"}]}
    file = service(moorage, "v1 $PORT", probes=[probe])
    assert '"env.KEY" is not defined' in moorage("apply", "-yd", "-f", file).err
    moorage.ok("apply", "-yd", "-f", file, env={"KEY": "k"})
    (sent,) = moorage.api.get_run("web")["jobs"][0]["job_spec"]["probes"]
    assert sent["headers"] == [{"name": "Key", "value": "k"}]


def test_without_probes_a_server_that_hangs_up_on_head_gets_ready(moorage):
    start(moorage, "v1 $PORT", probes=None)
    assert get(moorage)[1] == "v1"


def test_applying_the_old_file_puts_a_failed_update_behind_it(moorage):
    start(moorage, "v1 $PORT")
    answer = get(moorage)
    assert moorage("apply", "-y", "-f", service(moorage, "v2 x$PORT")).status == 1
    start(moorage, "v1 $PORT")
    assert ("failed" in moorage.ok("ps").out, get(moorage)) == (False, answer)

    moorage.ok("apply", "-y", "-f", service(moorage, "v1 $PORT", replicas=0))
    until(lambda: "replica=" not in moorage.ok("ps").out)
    assert moorage.ok("logs", "web").out == "starting v1\n"
