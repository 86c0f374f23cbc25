"""`make chaos`. Exits with 1 if a check fails, and then keeps the evidence."""

import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import click

from moorage.cli.text import table
from tests.chaos import job
from tests.chaos.checks import CHECKS, Finding
from tests.chaos.evidence import Evidence, ask_server, read_ledger
from tests.chaos.server import Server
from tests.chaos.sites import Hosts, Kubernetes
from tests.chaos.storm import Storm
from tests.lab.hosts import open_lab
from tests.lab.kube import open_kube

_LABS = ("hosts", "kubernetes")
_FAULTS_SHOWN = 10


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the work and the faults.")
@click.option("--kills", default=50, show_default=True, help="Of the server, about 10s apart.")
@click.option("--lab", "labs", type=click.Choice(_LABS), multiple=True, default=_LABS)
@click.option("--keep", is_flag=True, help="Keep the evidence even if every check passes.")
def main(seed, kills, labs, keep):
    """Run tasks, gangs and services on the labs under faults, and check what the jobs wrote."""
    root, began = Path(tempfile.mkdtemp(prefix="moorage-chaos-")), time.monotonic()
    print(f"The evidence goes to {root}.", flush=True)
    with ExitStack() as stack:
        sites, shared = _open_labs(labs, root, stack)
        shutil.copy(job.__file__, shared)
        projects = [{"name": "main", "backends": [b for site in sites for b in site.backends]}]
        settings = {"host_grace_period": "5s", "projects": projects}
        server = stack.enter_context(closing(Server(root, settings)))
        storm = Storm(server, sites, shared, seed)
        storm.rage(kills)
        findings = {"All work recovered": storm.recover(), "Nothing is left": storm.clear_up()}
        seen = Evidence(
            [order for users in storm.users for order in users.orders],
            *ask_server(server.api),
            read_ledger((shared / "ledger.jsonl").read_text().splitlines()),
            storm.faults,
            [request for users in storm.users for request in users.requests],
        )
    (root / "evidence.pickle").write_bytes(pickle.dumps(seen))
    findings = {title: check(seen) for title, check in CHECKS.items()} | findings
    findings["The server never failed"] = _read_log(server.log)

    done = ", ".join(f"{n} x {kind}" for kind, n in Counter(f.kind for f in seen.faults).items())
    print(f"\nSeed {seed}, {(time.monotonic() - began) / 60:.1f} minutes: {done}.\n")
    rows = [[title, f.counted, "FAILED" if f.faults else "ok"] for title, f in findings.items()]
    click.echo(table(["CHECK", "COUNTED", ""], rows))
    faults = [fault for finding in findings.values() for fault in finding.faults[:_FAULTS_SHOWN]]
    if faults:
        sys.exit("\n".join(["", *faults, f"\nThe evidence is in {root}."]))
    if not keep:
        shutil.rmtree(root)


def _open_labs(labs, root, stack):
    """Also returns the folder that every job has as /shared."""
    sites, shared = [], root
    if "hosts" in labs:
        lab = stack.enter_context(open_lab())
        sites, shared = [Hosts(lab)], lab.shared
    if "kubernetes" in labs:
        sites.append(Kubernetes(stack.enter_context(open_kube()), shared))
    return sites, shared


def _read_log(log):
    lines = log.read_text().splitlines()
    failures = [f"{log}:{n}: {line}" for n, line in enumerate(lines, 1) if "Traceback" in line]
    return Finding(f"{len(failures)} tracebacks in its log", failures)


main(prog_name="make chaos ARGS=")
