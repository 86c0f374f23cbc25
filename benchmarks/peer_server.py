"""Starts dstack's server, and prints its figures as JSON.

That server calls out for prices and versions, so this refuses to run in a network namespace that
has a default route. Its arguments name one of `MEASUREMENTS`, and what that takes.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.crowd import seconds_to_assign, time_plans
from benchmarks.figures import seconds
from benchmarks.usage import idle_use
from moorage.client.connection import Connection
from moorage.client.settings import Login
from moorage.wire.home import Home
from tests.support.peer import PEER, peer_environment
from tests.support.shell import until

PORT = 3000
URL = f"http://127.0.0.1:{PORT}"
# Its hosts are made up, and it will not start unless it learns a version.
FAILING_SSH = '#!/bin/sh\n[ "$1" = -V ] && exec /usr/bin/ssh -V\nexit 255\n'


def answers():
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", PORT, timeout=1)) as http:
        http.request("GET", "/healthcheck")
        return http.getresponse().status == 200
    return False


@contextmanager
def serving(backends):
    """Gives the server's process id, how long it took to start, and how to run the client."""
    for family in ("-4", "-6"):
        assert not subprocess.check_output(["ip", family, "route", "show", "default"])
    with tempfile.TemporaryDirectory() as home:
        env = peer_environment(Path(home), URL, "token")
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "DSTACK_DEFAULT_CREDS_DISABLED": "1"}
        env |= {"PATH": f"{home}:/usr/bin:/bin", "NO_PROXY": "10.231.0.1"}
        Path(home, "ssh").touch(mode=0o755)
        Path(home, "ssh").write_text(FAILING_SSH)
        settings = Path(home, ".dstack/server/config.yml")
        settings.parent.mkdir(parents=True)
        settings.write_text(json.dumps({"projects": [{"name": "main", "backends": backends}]}))
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start = time.perf_counter()
        command = [PEER / "dstack", "server", "-y", "--port", str(PORT), "--token", "token"]
        with subprocess.Popen(command, **quiet) as server:
            try:
                until(lambda: server.poll() is not None or answers(), patience_seconds=120)
                assert server.poll() is None, "dstack's server has exited"
                yield server.pid, time.perf_counter() - start, quiet
            finally:
                server.kill()


def alone():
    with serving([]) as (pid, start_seconds, quiet):
        ps = [PEER / "dstack", "ps"]
        runs = [seconds(lambda: subprocess.run(ps, check=True, **quiet)) for _ in range(5)]
        memory_bytes, cpu_share = idle_use(pid)
    return {
        "start_seconds": start_seconds,
        "ps_seconds": statistics.median(runs),
        "memory_bytes": memory_bytes,
        "cpu_share": cpu_share,
    }


def on_hosts(hosts, tasks):
    with serving([]) as (_, _, quiet):
        script = Path(__file__).with_name("peer_hosts.py")
        subprocess.run([PEER / "python", "-P", script, hosts], env=quiet["env"], check=True)
        plans = time_plans(URL)
        return plans | {"assign_seconds": seconds_to_assign(URL, range(int(tasks)))}


def on_cluster(kubeconfig):
    with serving([{"type": "kubernetes", "kubeconfig": {"filename": kubeconfig}}]):
        post = Connection(Home(), Login(URL, "token")).post
        spec = {"configuration": {"type": "fleet", "name": "kube", "nodes": "0.."}, "profile": {}}
        post("/api/project/main/fleets/apply", {"plan": {"spec": spec}, "force": False})
        return time_plans(URL)


def offline(*arguments):
    """Run this module in a network namespace that has only loopback."""
    apart = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    command = [*apart, "sh", sys.executable, "-m", __name__, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


MEASUREMENTS = {each.__name__: each for each in (alone, on_cluster, on_hosts)}

if __name__ == "__main__":
    json.dump(MEASUREMENTS[sys.argv[1]](*sys.argv[2:]), sys.stdout)
