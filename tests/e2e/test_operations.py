"""A server as a team runs it: with TLS, JSON logs and a load balancer, and on a disk that fills."""

import json
import random
import signal
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from moorage.client.channel import JobRef
from moorage.client.command import run_command
from moorage.client.errors import ClientError
from moorage.store.logs import Logs
from tests.server.proxy.real import Site, read_reply
from tests.support.certificates import write_certificates
from tests.support.shell import PATIENCE_SECONDS, Result, Shell, until

pytestmark = pytest.mark.xdist_group("operations")

WEB = "/proxy/services/main/web"


class TlsSite(Site):
    def __init__(self, root):
        Shell.__init__(self, root, MOORAGE_SERVER_LOG_FORMAT="json")
        write_certificates(self.folder)
        self.home.create()
        self.home.server_settings.write_text("trusted_proxies: [127.0.0.1]\n")
        self.source = "127.0.0.1"
        self.start()

    def start(self):
        flags = ("--port", 0, "--local", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
        self.server = self.spawn("server", *flags)
        self.url = until(self.home.find_server).url
        self.port = int(self.url.rpartition(":")[2])
        self.token = self.home.token.read_text()
        self.member = f"Authorization: Bearer {self.token}"

    @contextmanager
    def connect(self):
        tls = ssl.create_default_context(cafile=self.folder / "ca.pem")
        plain = socket.create_connection(
            ("127.0.0.1", self.port), PATIENCE_SECONDS, (self.source, 0)
        )
        with tls.wrap_socket(plain, server_hostname="localhost") as sock:
            yield sock


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(TlsSite(tmp_path_factory.mktemp("tls"))) as site:
        site.serve("web", auth=False, rate_limits=[{"prefix": "/few", "rps": 0.017}])
        site.wait_for("web")
        yield site


TRUST = {
    "a private authority": ("localhost", "ca.pem", ""),
    "an unknown authority": ("localhost", "none", "Name its authority's file in SSL_CERT_FILE."),
    "another name": ("127.0.0.1", "ca.pem", "certificate is not valid for '127.0.0.1'."),
}


@pytest.mark.parametrize(("host", "authority", "complaint"), TRUST.values(), ids=list(TRUST))
def test_a_client_elsewhere_checks_the_certificate(site, host, authority, complaint):
    login = {"MOORAGE_SERVER_URL": f"https://{host}:{site.port}", "MOORAGE_TOKEN": site.token}
    result = site("ps", env=login | {"SSL_CERT_FILE": authority})
    assert (result.status, "web" in result.out) == (bool(complaint), not complaint)
    assert result.err.strip().endswith(complaint)


def test_a_client_says_when_the_server_has_no_tls(moorage):
    url = moorage.home.find_server().url.replace("http", "https")
    said = moorage("ps", env={"MOORAGE_SERVER_URL": url, "MOORAGE_TOKEN": "any"}).err
    assert said == f"Error: The server at {url} does not speak TLS. Try http://.\n"


def test_a_session_streams_both_ways_at_once(site):
    given = random.Random(0).randbytes(16 * 2**20)
    assert run_command(site.api, JobRef("web"), ["cat"], given=given) == (0, given, b"")


def test_a_head_that_is_too_large_is_answered(site):
    assert site.ask("GET /healthcheck", "Long: " + "x" * 70_000).status == 431


FORWARDED = {
    "by a trusted proxy": ("127.0.0.1", ["192.0.2.7", "http"]),
    "by anyone else": ("127.0.0.2", ["127.0.0.2", "https"]),
}


@pytest.mark.parametrize(("source", "expected"), FORWARDED.values(), ids=list(FORWARDED))
def test_a_client_is_named(site, source, expected):
    site.source = source
    claims = ("X-Forwarded-For: 192.0.2.66, 192.0.2.7", "X-Forwarded-Proto: http")
    seen = dict(site.ask(f"GET {WEB}/echo", *claims).json["headers"])
    site.source = "127.0.0.1"
    assert [seen["x-forwarded-for"], seen["x-forwarded-proto"]] == expected


def test_clients_behind_a_proxy_have_their_own_rates_and_metrics_count_them(site):
    clients = (f"X-Forwarded-For: 192.0.2.{n}" for n in (1, 2, 1))
    assert [site.ask(f"GET {WEB}/few", each).status for each in clients] == [200, 200, 429]
    assert site.ask("GET /metrics").status == 403
    lines = site.ask("GET /metrics", site.member).body.decode().splitlines()
    values = dict(line.split() for line in lines if line.startswith("moorage_proxy"))
    assert values['moorage_proxy_declined_total{status="429"}'] == "1.0"
    replies = values['moorage_proxy_replies_total{status="2xx"}']
    assert values["moorage_proxy_reply_seconds_count"] == replies != "0.0"


def test_sigterm_lets_a_request_finish_and_leaves_jobs_and_a_log_in_json(site):
    (replica,) = site.api.get_run("web")["jobs"][0]["job_submissions"]
    with site.begin(f"POST {WEB}/echo", "Content-Length: 2", "Expect: 100-continue") as sock:
        assert sock.recv(100).startswith(b"HTTP/1.1 100")
        site.server.send_signal(signal.SIGTERM)
        until(lambda: not site.home.address.exists())
        sock.sendall(b"hi")
        assert read_reply(sock).status == 200
    out, err = site.server.communicate()
    log = [json.loads(line) for line in err.splitlines()]
    assert (site.server.returncode, out, {line["level"] for line in log}) == (0, b"", {"info"})
    assert log[0]["message"].startswith(f"Moorage is serving at https://127.0.0.1:{site.port}.")

    site.start()
    site.wait_for("web")
    assert [each["id"] for each in site.api.get_run("web")["jobs"][0]["job_submissions"]] == [
        replica["id"]
    ]


def test_a_reader_is_told_that_output_has_expired(moorage):
    moorage.submit("expired", "echo hi")
    (submission,) = moorage.finished("expired")["jobs"][0]["job_submissions"]
    Logs(moorage.home.data / "logs").remove(submission["id"])
    said = "The job's output has expired. The server keeps it for 90d after a job ends."
    assert moorage("logs", "expired") == Result(1, b"", f"Error: {said}\n")
    with pytest.raises(ClientError, match=said):
        moorage.post("logs/poll", run_name="expired", job_submission_id=submission["id"])


@pytest.fixture
def small_disk(tmp_path):
    """A shell whose server has its data on 40MB."""
    shell = Shell(tmp_path)
    shell.home.data.mkdir(parents=True)
    shell.home.server_settings.write_text("min_free_disk: 16MB\n")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "small", shell.home.data], check=True)
    try:
        with closing(shell.start_server()):
            until((shell.home.data / "reserve").exists)
            yield shell
    finally:
        subprocess.run(["umount", "--lazy", shell.home.data], check=True)


@pytest.mark.hosts
def test_a_disk_that_a_job_and_then_a_stranger_fill_can_be_freed(small_disk):
    shell, go = small_disk, small_disk.folder / "go"
    tiny = {"resources": {"cpu": "0..", "memory": "0.."}}
    shell.submit("bystander", "echo a", f"until [ -e {go} ]; do sleep 0.05; done", "echo b", **tiny)
    shell.printed("bystander", b"a\n")
    shell.submit("hog", "head -c 50000000 /dev/zero", "sleep 300", **tiny)
    until(lambda: "disk is nearly full" in str(shell.api.why("hog")))
    go.touch()
    with suppress(OSError):
        (shell.home.data / "stranger").write_bytes(bytes(40 * 2**20))
    with pytest.raises(ClientError, match="its disk has 0MB free, and new work needs 16MB"):
        shell.submit("new", "true")
    with pytest.raises(ClientError, match="its disk has 0MB free"):
        shell.api.upload_archive(b"new")

    shell.api.stop_run("hog")
    assert shell.finished("hog")["status"] == "terminated"
    shell.api.delete_run("hog")
    assert (shell.finished("bystander")["status"], shell.output("bystander")) == ("done", b"a\nb\n")
    shell.submit("new", "true")
    assert shell.finished("new")["status"] == "done"
