"""What a real engine can't be made to do on demand, from a stand-in on a socket."""

import asyncio
import base64
import http.server
import json
import socketserver
import threading
from urllib.parse import urlsplit

import pytest

from moorage.backends.executor import Container, Ending, RegistryLogin
from tests.backends.launches import PATIENCE_SECONDS, never_ran, run, script, story_of
from tests.backends.places import until

CONTAINER_ID = "5e" * 32
PRESENT = {"GET /images/app:1/json": (200, {"Config": {}})}


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {urlsplit(self.path).path.removeprefix('/v1.44')}"
        self.server.requests.append(request)
        answer = self.server.answers.get(request, (404, {"message": "not found"}))
        status, body = answer() if callable(answer) else answer
        self.send_response_only(status)
        self.send_header("Api-Version", "1.44")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = answer  # noqa: N815


@pytest.fixture
def engine(engine_socket):
    with socketserver.ThreadingUnixStreamServer(str(engine_socket), Handler) as server:
        server.requests = []
        server.answers = {"GET /_ping": (200, "OK"), "GET /containers/json": (200, [])}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def job(**fields):
    return script("echo ran", container=Container("app:1", **fields))


async def test_a_container_is_never_run_bare(executor):
    assert (await executor.describe()).engine_fault == "Docker is not running"
    message = "This host can't run containers: Docker is not running."
    assert await run(executor, job()) == never_ran(Ending.REFUSED, message)


BASIC = base64.b64encode(b"ada:hunter2").decode()
FULL = "write /blob: no space left on device"
FAULTS = {
    "an error inside a pull's stream, that quotes the login": (
        {"POST /images/create": (200, {"error": f"ada/hunter2 ({BASIC}) can't read adapter"})},
        Ending.PULL_FAILED,
        "image: could not pull app:1: ***/*** (***) can't read adapter.",
    ),
    "a disk that a pull fills": (
        {"POST /images/create": (200, {"errorDetail": {"message": FULL}})},
        Ending.REFUSED,
        f"The host has no room for app:1: {FULL}.",
    ),
    "a disk too full for the container": (
        PRESENT | {"POST /containers/create": (500, {"message": FULL})},
        Ending.REFUSED,
        f"The host has no room for the container: {FULL}.",
    ),
    "a reason that we don't know": (
        PRESENT | {"POST /containers/create": (500, {"message": "bad luck"})},
        Ending.REFUSED,
        "Docker on this host could not start the container: bad luck.",
    ),
}


@pytest.mark.parametrize(("answers", "ending", "message"), FAULTS.values(), ids=list(FAULTS))
async def test_fault(engine, executor, answers, ending, message):
    engine.answers |= answers
    launch = job(registry_login=RegistryLogin("ada", "hunter2"))
    assert await run(executor, launch) == never_ran(ending, message)


async def test_a_stop_during_a_create_waits_to_remove_the_container(engine, executor, state_folder):
    is_creating, may_finish = threading.Event(), threading.Event()

    def create():
        is_creating.set()
        may_finish.wait(PATIENCE_SECONDS)
        return 201, {"Id": CONTAINER_ID}

    engine.answers |= PRESENT | {"POST /containers/create": create}
    await executor.start(job())
    assert await asyncio.to_thread(is_creating.wait, PATIENCE_SECONDS)
    await executor.stop("job", 0)
    may_finish.set()
    assert await story_of(executor) == never_ran(Ending.STOPPED)
    assert engine.requests[-1] == f"DELETE /containers/{CONTAINER_ID}"
    assert list((state_folder / "containers").iterdir()) == []


async def test_a_leftover_that_cannot_be_cleared_keeps_no_other(engine, local, state_folder):
    notes = state_folder / "containers"
    notes.mkdir(parents=True)
    strays = {notes / f".stray-{number}" for number in range(8)}
    for path in (*strays, *(notes / f"job-{number}" for number in range(4))):
        path.write_text(CONTAINER_ID)
    async with local():
        await until(lambda: set(notes.iterdir()) == strays)


async def test_a_host_that_cannot_make_a_spool_refuses(executor, state_folder):
    await executor.list_attempts()
    (state_folder / "spools").rmdir()
    story = await run(executor, script("true"))
    (state_folder / "spools").mkdir()
    assert story == never_ran(Ending.REFUSED, story.message)
    assert story.message.startswith("The job could not be handed to its host: ")
