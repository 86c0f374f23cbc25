"""Starts dstack's server, and prints its figures as JSON.

That server calls out for prices and versions, so this refuses to run anywhere but in a network
namespace that has only loopback.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.figures import seconds
from benchmarks.idle import idle_use
from tests.support.peer import PEER, peer_environment
from tests.support.shell import until

PORT = 3000


def answers():
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", PORT, timeout=1)) as http:
        http.request("GET", "/healthcheck")
        return http.getresponse().status == 200
    return False


def main():
    assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
    with tempfile.TemporaryDirectory() as home:
        env = peer_environment(Path(home), f"http://127.0.0.1:{PORT}", "token")
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "DSTACK_DEFAULT_CREDS_DISABLED": "1"}
        env |= {"PATH": "/usr/bin:/bin"}
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start = time.perf_counter()
        command = [PEER / "dstack", "server", "-y", "--port", str(PORT), "--token", "token"]
        with subprocess.Popen(command, **quiet) as server:
            try:
                until(answers)
                figures = {"start_seconds": time.perf_counter() - start}
                ps = [PEER / "dstack", "ps"]
                runs = [seconds(lambda: subprocess.run(ps, check=True, **quiet)) for _ in range(5)]
                figures["ps_seconds"] = sorted(runs)[2]
                figures["memory_bytes"], figures["cpu_share"] = idle_use(server.pid)
            finally:
                server.kill()
    json.dump(figures, sys.stdout)


def _is_up(interface):
    return ",UP" in subprocess.check_output(["ip", "-o", "link", "show", interface], text=True)


if __name__ == "__main__":
    main()
