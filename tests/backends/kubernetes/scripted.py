"""A loopback server that gives the answers that a real API server can't be made to give."""

import json
from contextlib import asynccontextmanager

import yaml
from aiohttp import web

from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.settings import ClusterSettings


def kubeconfig(server, user=None, **cluster):
    return yaml.safe_dump(
        {
            "current-context": "one",
            "contexts": [{"name": "one", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": user or {}}],
        }
    )


def refusal(status, message="no", reason="", retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return web.json_response({"reason": reason, "message": message}, status=status, headers=headers)


def lines(*changes, then=b""):
    """A watch that ends after these."""
    encoded = (json.dumps({"type": kind, "object": item}).encode() for kind, item in changes)
    return web.Response(body=b"".join(line + b"\n" for line in encoded) + then)


@asynccontextmanager
async def scripted(*answers, user=None):
    """Give an `Api` and its requests. An answer is JSON, a response or a handler."""
    requests, remaining = [], iter(answers)

    async def handle(request):
        requests.append(request)
        answer = next(remaining, None)
        if answer is None:
            return refusal(503)
        if callable(answer):
            return await answer(request)
        return web.json_response(answer) if isinstance(answer, dict) else answer

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        text = kubeconfig(f"http://127.0.0.1:{runner.addresses[0][1]}", user)
        async with open_api(ClusterSettings(kubeconfig_text=text)) as api:
            yield api, requests
    finally:
        await runner.cleanup()
