"""The application that the proxy's tests run as a service."""

import asyncio
import gzip
import hashlib
import json
import os

from aiohttp import WSMsgType, web

ZIPPED = gzip.compress(b"zipped" * 100, mtime=0)
open_requests = set()
poured = {}
closes = []
routes = web.RouteTableDef()


@routes.get("/state")
async def state(request):
    return web.json_response({"open": sorted(open_requests), "poured": poured, "closes": closes})


@routes.get("/port")
async def own_port(request):
    return web.json_response(int(os.environ["PORT"]))


@routes.get("/dressed")
async def dressed(request):
    headers = [
        ("Server", "theirs"),
        ("Date", "Mon, 01 Jan 2001 00:00:00 GMT"),
        ("Set-Cookie", "a=1"),
        ("Set-Cookie", "b=2"),
        ("Content-Encoding", "gzip"),
        ("Content-Type", "text/plain"),
        ("Location", "/elsewhere"),
    ]
    return web.Response(status=302, body=ZIPPED, headers=headers)


@routes.post("/duplex")
async def duplex(request):
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await reply.prepare(request)
    async for data in request.content.iter_any():
        await reply.write(data)
    return reply


@routes.get("/hold/{name}")
async def hold(request):
    open_requests.add(name := request.match_info["name"])
    try:
        if name != "headless":
            await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()
    finally:
        open_requests.remove(name)


@routes.get("/pour/{name}")
async def pour(request):
    """256MB, as fast as they are taken. Notes how many had gone when it first had to wait."""
    reply = web.WebSocketResponse() if "Upgrade" in request.headers else web.StreamResponse()
    await reply.prepare(request)
    send = reply.send_bytes if "Upgrade" in request.headers else reply.write
    for number in range(256):
        writing = asyncio.ensure_future(send(bytes(1024**2)))
        if not (await asyncio.wait([writing], timeout=0.2))[0]:
            poured.setdefault(request.match_info["name"], number)
        await writing
    poured.setdefault(request.match_info["name"], 256)
    return reply


@routes.get("/socket")
async def socket(request):
    ws = web.WebSocketResponse(protocols=["second"], max_msg_size=0)
    await ws.prepare(request)
    await ws.send_json({"authorization": request.headers.get("Authorization")})
    while (message := await ws.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
        if message.data == "close":
            await ws.close(code=4001, message=b"asked to")
        elif message.type is WSMsgType.TEXT:
            await ws.send_str(message.data)
        else:
            await ws.send_bytes(message.data)
    if message.type is WSMsgType.CLOSE:
        closes.append([message.data, message.extra])
    return ws


@routes.post("/openai/chat/completions")
async def chat(request):
    asked = await request.json()
    about = {"id": "1", "created": 1, "model": asked["model"]}
    words = [os.environ["DSTACK_RUN_NAME"], str(asked.get("top_k"))]
    if not asked.get("stream"):
        message = {"role": "assistant", "content": " ".join(words)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({**about, "object": "chat.completion", "choices": [choice]})
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await reply.prepare(request)
    for word in words:
        choice = {"index": 0, "delta": {"content": word}}
        chunk = {**about, "object": "chat.completion.chunk", "choices": [choice]}
        await reply.write(f"data: {json.dumps(chunk)}\n\n".encode())
    await reply.write(b"data: [DONE]\n\n")
    return reply


@routes.route("*", "/{path:.*}")
async def describe(request):
    digest = hashlib.sha256()
    async for data in request.content.iter_any():
        digest.update(data)
    headers = [[name.decode(), value.decode("latin-1")] for name, value in request.raw_headers]
    line = f"{request.method} {request.raw_path}"
    return web.json_response({"line": line, "headers": headers, "sha256": digest.hexdigest()})


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(routes)
    port = int(os.environ["PORT"])
    web.run_app(app, host="127.0.0.1", port=port, handler_cancellation=True, shutdown_timeout=0)
