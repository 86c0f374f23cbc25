import asyncio
import socket
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import ApiError, MissingRight, open_api
from moorage.backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.scripted import kubeconfig, refusal, scripted


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_it_asks_again_when_invited_to(status):
    async with scripted(refusal(status, retry_after=0), {"ok": 1}) as (api, _):
        assert await api.call("POST", "/pods", {}) == {"ok": 1}


async def test_but_not_for_ever():
    async with scripted(*(refusal(429, retry_after=0) for _ in range(9))) as (api, requests):
        with pytest.raises(Unreachable, match="is overloaded or starting"):
            await api.call("GET", "/pods")
        assert len(requests) == 6


async def test_a_quota_is_not_a_missing_right():
    message = 'pods "a" is forbidden: exceeded quota: team'
    async with scripted(refusal(403, message, "Forbidden")) as (api, _):
        with pytest.raises(ApiError) as raised:
            await api.call("POST", "/pods", {})
    error = raised.value
    assert (error.status, error.reason, error.message) == (403, "Forbidden", message)


async def test_a_rotated_token_file_is_read_after_a_refusal(tmp_path):
    token = tmp_path / "token"
    token.write_text("old\n")
    async with scripted({}, refusal(401), {}, user={"tokenFile": str(token)}) as (api, requests):
        await api.call("GET", "/pods")
        token.write_text("new\n")
        await api.call("GET", "/pods")
    sent = [request.headers["Authorization"] for request in requests]
    assert sent == ["Bearer old", "Bearer old", "Bearer new"]


async def test_something_else_at_the_address():
    async with scripted(web.Response(text="<html>")) as (api, _):
        with pytest.raises(Unreachable, match="does not answer as a Kubernetes API server does"):
            await api.call("GET", "/pods")


async def test_nothing_at_the_address():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        async with open_api(ClusterSettings(kubeconfig_text=kubeconfig(server))) as api:
            with pytest.raises(Unreachable) as raised:
                await api.call("GET", "/pods")
    assert str(raised.value) == f"The cluster at {server} does not answer."


async def test_a_stream_that_is_cut_does_not_look_finished():
    async def cut(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    async with scripted(cut) as (api, _):
        with pytest.raises(Unreachable, match="does not answer"):
            _ = [chunk async for chunk in api.stream("/log")]


async def test_open_streams_hold_no_request_back():
    done = asyncio.Event()

    async def silent(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await done.wait()
        return response

    async with scripted(*[silent] * 120, {}) as (api, _), AsyncExitStack() as streams:
        for _ in range(120):
            await streams.enter_async_context(api.open_stream("/log"))
        assert await api.call("GET", "/pods") == {}
        done.set()


async def test_a_websocket_has_the_same_credentials_and_patience():
    async def echo(request):
        peer = web.WebSocketResponse(protocols=["v4"])
        await peer.prepare(request)
        await peer.send_bytes(await peer.receive_bytes())
        await peer.close()
        return peer

    async with (
        scripted(refusal(429, retry_after=0), echo, user={"token": "t"}) as (api, requests),
        api.websocket("/exec", [("command", "a"), ("command", "b c+")], ["v5", "v4"]) as channel,
    ):
        await channel.send(b"\0hello")
        assert (channel.protocol, [frame async for frame in channel]) == ("v4", [b"\0hello"])
    assert requests[1].headers["Authorization"] == "Bearer t"
    assert requests[1].query.getall("command") == ["a", "b c+"]


async def test_a_forbidden_websocket():
    async with scripted(refusal(403)) as (api, _):
        with pytest.raises(MissingRight, match='may not use pods/exec in namespace "default"'):
            async with api.websocket("/pods/a/exec", {}, []):
                pass
