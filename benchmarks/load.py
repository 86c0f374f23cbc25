"""HTTP load from wrk, and a service of ours to aim it at."""

import re
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.figures import Figure, medians
from tests.support.shell import until

CONNECTIONS = 32
ROUNDS = 5

_MARGIN_SECONDS = 2
_SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1}
# The labs' images have Python and no web server.
_RESPONDER = r"""
import asyncio, os

class Responder(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.unread = transport, b""

    def data_received(self, data):
        *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
        self.transport.write(reply * len(requests))

reply = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n" + os.environb[b"WORD"]
loop = asyncio.new_event_loop()
loop.run_until_complete(loop.create_server(Responder, "0.0.0.0", int(os.getenv("PORT", 8000))))
loop.run_forever()
"""


@dataclass(frozen=True)
class Report:
    requests: int
    failures: int
    rps: float
    median_seconds: float


def _report(text):
    errors = re.findall(r"(?:connect|read|write|timeout|3xx responses:) (\d+)", text)
    median, unit = re.search(r"50%\s+([\d.]+)(\w+)", text).groups()
    return Report(
        int(re.search(r"(\d+) requests in", text)[1]),
        sum(map(int, errors)),
        float(re.search(r"Requests/sec:\s+([\d.]+)", text)[1]),
        float(median) * _SECONDS_IN[unit],
    )


@dataclass(frozen=True)
class Target:
    url: str
    token: str

    def answer(self):
        request = Request(self.url, headers={"Authorization": f"Bearer {self.token}"})
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
                return reply.read().decode()
        except HTTPError as refusal:
            refusal.close()
        except OSError:
            pass
        return None

    def rps(self):
        return self._faultless(CONNECTIONS, 3).rps

    def median_seconds(self):
        """With one client."""
        return self._faultless(1, 2).median_seconds

    def report_during(self, work):
        with self._wrk(CONNECTIONS, 300) as wrk:
            time.sleep(_MARGIN_SECONDS)
            work()
            time.sleep(_MARGIN_SECONDS)
            assert wrk.poll() is None, "the load ended first"
            wrk.send_signal(signal.SIGINT)
            return _report(wrk.stdout.read())

    def _faultless(self, connections, seconds):
        with self._wrk(connections, seconds) as wrk:
            report = _report(wrk.stdout.read())
        assert not report.failures, report
        return report

    @contextmanager
    def _wrk(self, connections, seconds):
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "--timeout=10s"]
        command += ["-H", f"Authorization: Bearer {self.token}", self.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            try:
                yield wrk
            finally:
                wrk.kill()


class Service:
    """One replica that answers with `$WORD`, behind `auth: true`."""

    def __init__(self, shell, **fields):
        self._api = shell.api
        self._configuration = {
            "type": "service",
            "name": "bench",
            "port": 8000,
            "auth": True,
            "probes": [{"type": "http", "interval": "1s"}],
            "resources": {"cpu": "0..", "memory": "0..", "disk": "0.."},
            **fields,
        }
        url = f"{shell.home.find_server().url}/proxy/services/main/bench/"
        self.target = Target(url, shell.home.token.read_text())
        self._deploy("hello")

    def rolling_update(self, where):
        old = self._unfinished()

        def update():
            self._deploy("howdy")
            until(lambda: not old & self._unfinished())

        report = self.target.report_during(update)
        what = f"Failed requests in a rolling update under load, {where}"
        ours = f"{report.failures} of {report.requests:,}"
        return Figure(what, ours, "", "0", not report.failures)

    def _deploy(self, word):
        configuration = self._configuration | {"env": {"WORD": word}}
        self._api.apply_plan(self._api.get_plan({"configuration": configuration}))
        until(lambda: self.target.answer() == word)

    def _unfinished(self):
        latest = (job["job_submissions"][-1] for job in self._api.get_run("bench")["jobs"])
        return {each["id"] for each in latest if not each["finished_at"]}


def lab_figures(shell, image, where):
    command = f"exec /usr/bin/python3 -c '{_RESPONDER}'"
    service = Service(shell, image=image, commands=[command])
    rps, median = medians(ROUNDS, service.target.rps, service.target.median_seconds)
    yield Figure(f"Proxy requests a second, {where}", f"{rps:,.0f}")
    yield Figure(f"Proxy median latency, {where}", f"{median * 1000:.2f} ms")
    yield service.rolling_update(where)
