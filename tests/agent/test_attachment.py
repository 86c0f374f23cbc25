import socket
from types import SimpleNamespace

from moorage.agent.containers.attachment import Attachment
from moorage.agent.sessions.packets import ERROR_OUTPUT, OUTPUT, pack


def test_output_that_overtakes_the_start_waits_until_somebody_reads(tmp_path):
    """In a real sink it would fill the pipe, and the start would never be reported."""
    ours, engines = socket.socketpair()
    engine, file = SimpleNamespace(upgrade=lambda path, **query: ours), tmp_path / "sink"
    with ours, engines, file.open("wb") as sink:
        attachment = Attachment(engine, "id", sink.fileno(), has_init=True)
        engines.sendall(pack(OUTPUT, b"early ") + pack(ERROR_OUTPUT, b"moorage: started\n"))
        attachment.receive()
        assert ("started" in attachment.reports, file.read_bytes()) == (True, b"")
        attachment.let_output_flow()
        assert file.read_bytes() == b"early "
        engines.sendall(pack(OUTPUT, b"late"))
        attachment.receive()
        assert file.read_bytes() == b"early late"
