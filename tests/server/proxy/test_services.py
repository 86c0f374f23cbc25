"""The proxy of a real server, in front of real replicas."""

import hashlib
import json
from contextlib import closing
from http.client import HTTPResponse

import aiohttp
import openai
import pytest

from tests.server.proxy.real import Site, read_reply
from tests.server.proxy.replica import ZIPPED
from tests.support.shell import until

pytestmark = pytest.mark.xdist_group("proxy")

CLOSED, OPEN = "/proxy/services/main/closed", "/proxy/services/main/open"
FORBIDDEN = (403, "This needs the token of a member of the project, as a bearer token.")
SECRET = "not-for-the-log"
HANDSHAKE = (
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("proxy"))) as site:
        model = {"format": "openai", "prefix": "/openai"}
        site.serve("closed", model=model | {"name": "org/closed"})
        slow = {"rps": 0.017, "burst": 1}
        by_header = {"key": {"type": "header", "header": "X-Key"}}
        limits = [{"prefix": "/few", **slow}, {"prefix": "/openai", **slow, **by_header}]
        site.serve("open", auth=False, model=model | {"name": "open"}, rate_limits=limits)
        site.wait_for("closed")
        site.wait_for("open")
        yield site
        log = site.home.log.read_text()
        assert SECRET not in log
        assert site.token not in log


def state(site):
    return site.ask(f"GET {OPEN}/state").json


def forwarded(host="here", prefix=OPEN):
    ours = {"for": "127.0.0.1", "proto": "http", "host": host, "prefix": prefix}
    return [[f"x-forwarded-{name}", value] for name, value in ours.items() if value]


TARGETS = {
    "the root": ("here", f"GET {OPEN}/", "GET /"),
    "as written": ("here", f"GET {OPEN}/a%2Fb//../%7e?q=%20+&&x", "GET /a%2Fb//../%7e?q=%20+&&x"),
    "any method": ("here", f"PROPFIND {OPEN}/a", "PROPFIND /a"),
    "a domain": ("open.apps.test", "GET /a?b", "GET /a?b"),
    "a domain with its project": ("OPEN.main.apps.test.:80", "GET /a", "GET /a"),
    "the API's path under a domain": ("open.apps.test", "POST /api/runs/list", None),
    "the proxy's path under a domain": ("open.apps.test", f"GET {CLOSED}/", None),
}


@pytest.mark.parametrize(("host", "line", "arrives"), TARGETS.values(), ids=list(TARGETS))
def test_what_a_replica_is_asked_for(site, host, line, arrives):
    seen = site.ask(line, host=host).json
    assert seen["line"] == (arrives or line)
    assert seen["headers"] == [["host", host], *forwarded(host, OPEN if host == "here" else "")]


def test_the_last_slash_is_added_whether_or_not_the_service_exists(site):
    for path in (CLOSED, "/proxy/services/main/none"):
        reply = site.ask(f"POST {path}?a=%20")
        assert (reply.status, dict(reply.headers)["location"]) == (308, f"{path}/?a=%20")


HEADERS = {
    "repeated": (["Cookie: a=1", "Cookie: b=2"], [["cookie", "a=1"], ["cookie", "b=2"]]),
    "not UTF-8": (["X-Name: caf\xe9"], [["x-name", "caf\xe9"]]),
    "hop by hop": (["Connection: X-Hop, host", "X-Hop: 1", "Keep-Alive: 1", "TE: trailers"], []),
    "forged": (
        [
            "X-Forwarded-For: 192.0.2.1",
            "X_Forwarded_For: 192.0.2.1",
            "X-Forwarded-Proto: https",
            "X-Forwarded-Prefix: /a",
            "X-Real-IP: 192.0.2.1",
            "Forwarded: for=192.0.2.1",
        ],
        [],
    ),
    "our token": (["Authorization: bearer  {token}"], []),
    "our token under another scheme": (["Authorization: Token {token}"], []),
    "the application's token beside ours": (
        ["Authorization: Bearer theirs", "Authorization: Bearer {token}"],
        [["authorization", "Bearer theirs"]],
    ),
}


@pytest.mark.parametrize(("sent", "arrive"), HEADERS.values(), ids=list(HEADERS))
def test_which_headers_reach_a_replica(site, sent, arrive):
    seen = site.ask(f"GET {OPEN}/", *(each.format(token=site.token) for each in sent)).json
    assert seen["headers"] == [["host", "here"], *arrive, *forwarded()]


def test_a_reply_is_passed_on_as_it_is(site):
    reply = site.ask(f"GET {CLOSED}/dressed", site.member)
    assert (reply.status, reply.body) == (302, ZIPPED)
    assert sorted(reply.headers) == [
        ("content-encoding", "gzip"),
        ("content-length", str(len(ZIPPED))),
        ("content-type", "text/plain"),
        ("date", "Mon, 01 Jan 2001 00:00:00 GMT"),
        ("location", "/elsewhere"),
        ("server", "theirs"),
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
    ]
    assert site.ask(f"HEAD {OPEN}/dressed") == (302, reply.headers, b"")


LARGE = bytes(range(256)) * 40_000
BODIES = {
    "larger than the API takes": ([], LARGE, LARGE),
    "in chunks, with a trailer": (
        ["Transfer-Encoding: chunked"],
        b"1\r\na\r\n2\r\nbc\r\n0\r\nX-Late: 1\r\n\r\n",
        b"abc",
    ),
    "after 100 Continue": (["Expect: 100-continue"], b"abc", b"abc"),
    "with an offer of HTTP/2": (["Connection: Upgrade", "Upgrade: h2c"], b"abc", b"abc"),
    "with its length named as a hop": (["Connection: Content-Length"], b"abc", b"abc"),
}


@pytest.mark.parametrize(("headers", "sent", "arrives"), BODIES.values(), ids=list(BODIES))
def test_a_body_arrives_unchanged(site, headers, sent, arrives):
    seen = site.ask(f"POST {OPEN}/", *headers, body=sent).json
    assert seen["sha256"] == hashlib.sha256(arrives).hexdigest()
    assert seen["headers"][:-1] == [["host", "here"], *forwarded()]


def test_both_bodies_stream_at_once(site):
    with site.begin(f"POST {OPEN}/duplex", "Transfer-Encoding: chunked") as sock:
        reply = HTTPResponse(sock)
        reply.begin()
        for event in (b"data: 1\n\n", b"data: 2\n\n"):
            sock.sendall(b"%x\r\n%b\r\n" % (len(event), event))
            assert reply.read(len(event)) == event
        sock.sendall(b"0\r\n\r\n")
        assert reply.read() == b""


@pytest.mark.parametrize("name", ["headless", "streaming"])
def test_s4_a_client_that_hangs_up_closes_its_request(site, name):
    with site.begin(f"GET {OPEN}/hold/{name}?key={SECRET}", f"Cookie: {SECRET}"):
        until(lambda: state(site)["open"] == [name])
    until(lambda: state(site)["open"] == [])


@pytest.mark.parametrize(("name", "headers"), [("http", ()), ("websocket", HANDSHAKE)])
def test_a_client_that_does_not_read_holds_the_replica_back(site, name, headers):
    with site.begin(f"GET {OPEN}/pour/{name}", *headers):
        # The kernel's buffers, on two connections, take what does get through.
        until(lambda: name in state(site)["poured"])
        assert state(site)["poured"][name] < 64


STRANGERS = {
    "no token": ("here", f"{CLOSED}/", []),
    "a wrong token": ("here", f"{CLOSED}/", [f"Authorization: Bearer {SECRET}"]),
    "our token under another scheme": ("here", f"{CLOSED}/", ["Authorization: Token {token}"]),
    "a WebSocket": ("here", f"{CLOSED}/socket", HANDSHAKE),
    "no such service": ("here", "/proxy/services/main/none/", []),
    "no such project": ("here", "/proxy/services/none/open/", []),
    "a domain": ("closed.apps.test", "/healthcheck", []),
    "no such domain": ("a.b.c.apps.test", "/healthcheck", []),
}


@pytest.mark.parametrize(("host", "path", "headers"), STRANGERS.values(), ids=list(STRANGERS))
def test_a_stranger_learns_nothing(site, host, path, headers):
    headers = [each.format(token=site.token) for each in headers]
    assert site.ask(f"GET {path}", *headers, host=host).cause == FORBIDDEN


def test_a_member_is_told_that_a_service_does_not_exist(site):
    reply = site.ask("GET /proxy/services/main/none/", site.member)
    assert reply.cause == (404, 'Project "main" has no service "none".')
    assert [name for name, _ in reply.headers][-2:] == ["server", "date"]


def test_a_rate_limit_holds_however_the_path_and_address_are_written(site):
    assert [site.ask(f"GET {OPEN}/few").status for _ in range(2)] == [200, 200]
    reply = site.ask(f"GET {OPEN}/a/..//%66ew", "X-Forwarded-For: 192.0.2.1")
    cause = 'Requests to "/few" are limited to 0.017 a second, with a burst of 1.'
    assert reply.cause == (429, cause)
    assert 0 < int(dict(reply.headers)["retry-after"]) <= 59
    assert site.ask(f"GET {OPEN}/many").status == 200


TOO_LARGE = (431, "A request's URL and headers may be at most 64KB together.")
INVALID = (400, "This is not a valid HTTP/1.1 request.")
MALFORMED = {
    "a long header": (f"GET {OPEN}/ HTTP/1.1\r\nCookie: {'a' * 70_000}\r\n\r\n", TOO_LARGE),
    "a header with no end": (f"GET {OPEN}/ HTTP/1.1\r\nCookie: {'a' * 5_000_000}", TOO_LARGE),
    "many headers": (f"GET {OPEN}/ HTTP/1.1\r\n" + "A: b\r\n" * 100_000, TOO_LARGE),
    "a URL with no end, for the API": (f"GET /healthcheck?{'a' * 5_000_000}", TOO_LARGE),
    "a trailer with no end": (
        f"POST {OPEN}/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: {'a' * 5_000_000}",
        TOO_LARGE,
    ),
    "not HTTP": (f"{SECRET}\r\n\r\n", INVALID),
    "two lengths": (
        f"POST {OPEN}/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        INVALID,
    ),
    "an unknown encoding": (
        f"POST {OPEN}/ HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
        (501, 'The only Transfer-Encoding that the proxy takes is "chunked".'),
    ),
    "CONNECT": ("CONNECT here:80 HTTP/1.1\r\n\r\n", (405, "Moorage does not take CONNECT.")),
}


@pytest.mark.parametrize(("sent", "cause"), MALFORMED.values(), ids=list(MALFORMED))
def test_a_malformed_request(site, sent, cause):
    with site.connect() as sock:
        sock.sendall(sent.encode())
        assert read_reply(sock).cause == cause


async def test_s5_a_websocket_carries_everything_both_ways(site):
    url, member = f"{site.url}{CLOSED}/socket", {"Authorization": f"Bearer {site.token}"}
    options = {"headers": member, "protocols": ["first", "second"], "max_msg_size": 0}
    async with aiohttp.ClientSession() as session, session.ws_connect(url, **options) as ws:
        assert (ws.protocol, await ws.receive_json()) == ("second", {"authorization": None})
        await ws.send_str("é")
        assert await ws.receive_str() == "é"
        await ws.send_bytes(LARGE)
        assert await ws.receive_bytes() == LARGE
        await ws.send_str("close")
        assert tuple(await ws.receive()) == (aiohttp.WSMsgType.CLOSE, 4001, "asked to")


async def test_a_replica_gets_the_clients_close_code(site):
    async with aiohttp.ClientSession() as session:
        ws = await session.ws_connect(f"{site.url}{OPEN}/socket", compress=15)
        await ws.close(code=4002, message=b"done")
    assert until(lambda: state(site)["closes"]) == [[4002, "done"]]


def test_a_replica_may_refuse_a_websocket(site):
    assert site.ask(f"GET {OPEN}/dressed", *HANDSHAKE)[::2] == (302, ZIPPED)


def client(site, base="/proxy/models/main", key=None, **options):
    return openai.OpenAI(
        base_url=site.url + base, api_key=key or site.token, max_retries=0, **options
    )


def chat(client, model, **options):
    messages = [{"role": "user", "content": "hi"}]
    return client.chat.completions.create(model=model, messages=messages, **options)


@pytest.mark.parametrize(
    "base", ["/proxy/models/main", "/proxy/models/main/v1", CLOSED + "/openai"]
)
def test_openais_client(site, base):
    with client(site, base) as ours:
        whole = chat(ours, "org/closed", extra_body={"top_k": 7})
        assert whole.choices[0].message.content == "closed 7"
        chunks = chat(ours, "org/closed", stream=True)
        assert [chunk.choices[0].delta.content for chunk in chunks] == ["closed", "None"]


def test_models_follow_their_services_auth_and_limits(site):
    with client(site) as member, client(site, key="x", default_headers={"X-Key": "1"}) as stranger:
        assert [model.id for model in member.models.list()] == ["org/closed", "open"]
        assert [model.id for model in stranger.models.list()] == ["open"]
        for name in ("org/closed", "none"):
            with pytest.raises(openai.PermissionDeniedError, match="token of a member"):
                chat(stranger, name)
        assert chat(stranger, "open").model == chat(stranger, "open").model == "open"
        with pytest.raises(openai.RateLimitError):
            chat(stranger, "open")
        assert chat(stranger, "open", extra_headers={"X-Key": "2"}).model == "open"


NO_MODEL = (400, "invalid_request", 'The body must be a JSON object with a "model".')
CHATS = {
    "an unknown model": (
        json.dumps({"model": "opem"}).encode(),
        (404, "model_not_found", 'There is no model "opem". Did you mean "open"?'),
    ),
    "no body": (b"", NO_MODEL),
    "not JSON": (b"\xff", NO_MODEL),
    "not an object": (b"[]", NO_MODEL),
    "not a name": (b'{"model": 1}', NO_MODEL),
    "endless nesting": (b"[" * 100_000, NO_MODEL),
    "too large": (
        bytes(16 * 1024**2 + 1),
        (
            413,
            "request_too_large",
            "A request here may be at most 16MB. The service's own URL has no limit.",
        ),
    ),
}


@pytest.mark.parametrize(("body", "expected"), CHATS.values(), ids=list(CHATS))
def test_a_chat_that_cannot_be_routed(site, body, expected):
    reply = site.ask("POST /proxy/models/main/chat/completions", site.member, body=body)
    status, code, message = expected
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    assert (reply.status, reply.json) == (status, {"error": error})
