"""The ports of `apply` and `attach`: their flags, and forwarding them once the job runs."""

from collections.abc import Callable, Iterable

import click

from moorage.cli import options
from moorage.cli.overrides import parse_flag
from moorage.client.api import Api
from moorage.client.channel import JobRef
from moorage.client.follow import most_telling, submissions_of
from moorage.client.forwarding import LOOPBACK, Attachment, Ports, declared_ports, runs_here
from moorage.spec.ports import RESERVED_PORTS, Port
from moorage.wire.runs import FINISHED, Run


def _ports(
    context: click.Context, _: click.Parameter, texts: Iterable[str]
) -> dict[int, int | None]:
    ports = [parse_flag("--port", Port, text) for text in texts]
    if any(port.container_port in RESERVED_PORTS for port in ports):
        raise click.BadParameter("a job's ports 10000 to 10999 are reserved")
    return {port.container_port: port.local_port for port in ports}


port_options = options.together(
    click.option(
        "-p",
        "--port",
        "ports",
        multiple=True,
        metavar="[LOCAL:]PORT",
        callback=_ports,
        help="Forward this port of the job. LOCAL may be *, for any. Repeatable.",
    ),
    click.option(
        "--host", default=LOOPBACK, metavar="ADDRESS", help=f"Listen there. {LOOPBACK} if unset."
    ),
)


class Forwarded:
    """It begins when the job has, since only then is it known where that runs."""

    def __init__(
        self, api: Api, job: JobRef, overrides: Ports, host: str, say: Callable[[str], None]
    ) -> None:
        self._api = api
        self._job = job
        self._overrides = overrides
        self._host = host
        self._say = say
        self._attachment: Attachment | None = None

    def follow(self, run: Run) -> bool:
        """True at the moment when it begins."""
        _, job_num, replica_num = self._job
        latest = most_telling(run, submissions_of(run, job_num, replica_num))
        if self._attachment or not latest or not latest["started_at"]:
            return False
        if latest["status"] in FINISHED:
            return False
        spec = next(job["job_spec"] for job in run["jobs"] if latest in job["job_submissions"])
        ports = {**declared_ports(spec), **self._overrides}
        own = [port for port in ports if ports[port] == port and runs_here(latest)]
        wanted = {port: local for port, local in ports.items() if port not in own}
        self._attachment = Attachment(self._api, self._job, wanted, host=self._host, say=self._say)
        for port in own:
            self._say(f"Port {port} needs no forwarding: the job runs on this machine.")
        host = f"[{self._host}]" if ":" in self._host else self._host
        for port, local in self._attachment.ports.items():
            self._say(f"Forwarding {host}:{local} to port {port}.")
        return True

    def close(self) -> None:
        if self._attachment:
            self._attachment.close()
