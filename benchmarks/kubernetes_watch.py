"""The view of a large cluster.

The API server is simulated: a loopback server without TLS, whose nodes and pods have the bulk of
real ones. The view is the real one, alone in a new process so that its peak memory is its own.
"""

import asyncio
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import aclosing

from aiohttp import web

from benchmarks.figures import Figure, ms
from benchmarks.usage import peak_bytes_of
from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.node_watch import watch_nodes
from moorage.backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.scripted import kubeconfig

NODES = 5_000
PODS = 20_000
CHANGES = 20
MIB = 1024**2
MANAGED_FIELDS = [{"fieldsV1": {f"f:field-{n}": {".": {}, "f:value": {}} for n in range(80)}}]
IMAGES = [{"names": [f"registry.example/team/image-{n}@sha256:{n:064}"]} for n in range(50)]


def metadata(name, labels):
    labels = labels | {f"example.com/label-{n}": f"value-{n}" for n in range(20)}
    return {"name": name, "resourceVersion": "1", "labels": labels, "managedFields": MANAGED_FIELDS}


def node(number):
    amounts = {"cpu": "95500m", "memory": f"{10**9 + number}Ki", "nvidia.com/gpu": "8"}
    conditions = [{"type": "Ready", "status": "True"}]
    return {
        "metadata": metadata(f"node-{number}", {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}),
        "status": {"allocatable": amounts, "conditions": conditions, "images": IMAGES},
    }


def pod(number):
    resources = {"requests": {"cpu": "2", "memory": "8Gi", "nvidia.com/gpu": "1"}}
    env = [{"name": f"VARIABLE_{n}", "value": f"value-{n}"} for n in range(30)]
    containers = [{"name": name, "resources": resources, "env": env} for name in ("main", "side")]
    statuses = [{"name": name, "resources": resources} for name in ("main", "side")]
    return {
        "metadata": metadata(f"pod-{number}", {}) | {"namespace": "ml"},
        "spec": {"nodeName": f"node-{number % NODES}", "containers": containers},
        "status": {"phase": "Running", "containerStatuses": statuses},
    }


class ApiServer:
    def __init__(self):
        self._deleted_pods = asyncio.Queue()

    async def handle(self, request):
        if request.method == "DELETE":
            self._deleted_pods.put_nowait(pod(int(request.path.rpartition("-")[2])))
            return web.json_response({})
        make, count = (node, NODES) if request.path.endswith("/nodes") else (pod, PODS)
        if "watch" in request.query:
            response = web.StreamResponse()
            await response.prepare(request)
            deleted = self._deleted_pods if make is pod else asyncio.Queue()
            while True:
                change = {"type": "DELETED", "object": await deleted.get()}
                await response.write(json.dumps(change).encode() + b"\n")
        start = int(request.query.get("continue", 0))
        end = min(start + int(request.query["limit"]), count)
        listing = {"resourceVersion": "1", "continue": str(end) if end < count else ""}
        return web.json_response({"metadata": listing, "items": list(map(make, range(start, end)))})


async def follow(server):
    stalls, delays = [], []

    async def tick():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            stalls.append(time.perf_counter() - before)

    settings = ClusterSettings(kubeconfig_text=kubeconfig(server))
    async with open_api(settings) as api, aclosing(watch_nodes(api, settings, "us")) as stream:
        ticker = asyncio.create_task(tick())
        start = time.perf_counter()
        whole = await anext(stream)
        first_seconds = time.perf_counter() - start
        assert sum(each.used.jobs for each in whole.changed) == PODS
        for number in range(CHANGES):
            start = time.perf_counter()
            await api.call("DELETE", f"/api/v1/namespaces/ml/pods/pod-{number}")
            await asyncio.wait_for(anext(stream), 30)
            delays.append(time.perf_counter() - start)
        ticker.cancel()
    # Not `getrusage`, whose peak is inherited from the parent.
    return peak_bytes_of("self"), first_seconds, max(stalls), statistics.median(delays)


def run_view(server):
    return asyncio.run(follow(server))


async def serve_a_view():
    # A watch that the view has dropped must not take the next deletion with it.
    api = web.Server(ApiServer().handle, handler_cancellation=True)
    runner = web.ServerRunner(api, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            server = f"http://127.0.0.1:{runner.addresses[0][1]}"
            return await asyncio.wrap_future(pool.submit(run_view, server))
    finally:
        await runner.cleanup()


def measure():
    peak_bytes, first_seconds, stall_seconds, delay_seconds = asyncio.run(serve_a_view())
    what = f"view of {NODES:,} nodes and {PODS:,} pods (simulated API server)"
    peak = f"{peak_bytes / MIB:.0f} MiB"
    yield Figure(f"{what}: peak memory", peak, "", "< 400 MiB", peak_bytes < 400 * MIB)
    yield Figure(f"{what}: a change shows after", ms(delay_seconds), "", "< 1 s", delay_seconds < 1)
    yield Figure(f"{what}: first whole picture", ms(first_seconds))
    yield Figure(f"{what}: longest stall of the event loop", ms(stall_seconds))
