from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from moorage.client.connection import Connection
from moorage.client.errors import ClientError
from moorage.client.settings import Login
from moorage.wire.home import Home
from tests.support.receiver import Receiver

BODIES = {
    "a page": b"<h1>Not here</h1>",
    "another FastAPI's": b'{"detail": "Not Found"}',
    "a list of words": b'{"detail": ["no", "such"]}',
    "other JSON": b"[]",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=list(BODIES))
def test_a_refusal_by_some_other_server_is_told_by_its_status(tmp_path, body):
    with closing(Receiver()) as other, ThreadPoolExecutor() as threads:
        url = f"http://{other.address}"
        threads.submit(other.answer, b"HTTP/1.1 404 Not Found\r\n\r\n" + body)
        with pytest.raises(ClientError) as refusal:
            Connection(Home(tmp_path), Login(url, "token")).post("/api/runs/list", {})
    assert str(refusal.value) == f"The server at {url} answered 404 Not Found."
