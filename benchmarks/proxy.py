"""The built-in proxy on the local fleet, beside nginx. Behind each is the same nginx."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from benchmarks.figures import Figure, medians
from benchmarks.load import ROUNDS, Service, Target
from benchmarks.local import new_shell
from tests.support.shell import until

NGINX = Path(__file__).parent.parent / ".peer" / "nginx"

_ORIGIN = "server { listen 127.0.0.1:$PORT; return 200 $WORD; }"
_PROXY = """
upstream origin { server 127.0.0.1:$ORIGIN; keepalive 64; keepalive_requests 1000000000; }
server {
  listen 127.0.0.1:$PORT;
  location / { proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection ""; }
}"""


def nginx_script(servers):
    """One process, which keeps its files in the working directory."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = " ".join(f"{kind}_temp_path .;" for kind in kinds)
    return f"""cat >$PORT.conf <<END
daemon off; master_process off; pid $PORT.pid; events {{}}
http {{ access_log off; keepalive_requests 1000000000; {folders} {servers} }}
END
exec {NGINX} -e stderr -p "$PWD" -c $PORT.conf"""


@contextmanager
def nginx(folder, servers, token, **env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env |= {"PORT": str(port), "PATH": "/usr/bin:/bin"}
    with subprocess.Popen(["sh", "-c", nginx_script(servers)], cwd=folder, env=env) as child:
        try:
            target = Target(f"http://127.0.0.1:{port}/", token)
            until(lambda: target.answer() == "hello")
            yield target, str(port)
        finally:
            child.terminate()


def measure():
    with new_shell() as moorage:
        service = Service(moorage.start_server(), commands=[nginx_script(_ORIGIN)])
        ours, folder = service.target, moorage.folder
        with (
            nginx(folder, _ORIGIN, ours.token, WORD="hello") as (direct, port),
            nginx(folder, _PROXY, ours.token, ORIGIN=port) as (theirs, _),
        ):
            rps, their_rps = medians(ROUNDS, ours.rps, theirs.rps)
            latency, their_latency, bare = medians(
                ROUNDS, ours.median_seconds, theirs.median_seconds, direct.median_seconds
            )
        ratio, added = rps / their_rps, latency - bare
        beside = f"nginx {their_rps:,.0f}: {ratio:.2f}x"
        what = "Proxy requests a second, local"
        yield Figure(what, f"{rps:,.0f}", beside, ">= 0.12x", ratio >= 0.12)
        beside = f"nginx {(their_latency - bare) * 1000:.2f} ms"
        what = "Proxy latency added at the median, local"
        yield Figure(what, f"{added * 1000:.2f} ms", beside, "< 1 ms", added < 0.001)
        yield service.rolling_update("local")
