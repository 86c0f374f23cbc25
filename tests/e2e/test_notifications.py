"""A webhook, from the installed command to a real receiver."""

from contextlib import closing

from tests.support.receiver import Receiver
from tests.support.shell import until


def test_a_notice_survives_a_killed_server_and_the_url_is_kept_nowhere_in_the_clear(fresh):
    with closing(Receiver()) as receiver:
        url = f"http://{receiver.address}/hunter2\n".encode()
        said = fresh.ok("webhook", "set", "--on", "failed", "--on", "started", given=url).out
        assert said.startswith("Notices go to 127.0.0.1, for: started, failed.\n")

        trial = fresh.spawn("webhook", "test")
        assert receiver.answer(b"HTTP/1.1 404 No\r\n\r\n/hunter2").body["event"] == "test"
        assert trial.communicate() == (b"", b"Error: 127.0.0.1 answered with status 404.\n")

        fresh.submit("train", "exit 3")
        with receiver.request() as unanswered:
            fresh.finished("train")
            fresh.kill_server()
        assert fresh.json("webhook")["webhook"]["waiting"] == 2
        repeated, failed = receiver.answer().body, receiver.answer().body

    assert (repeated, repeated["event"]) == (unanswered.body, "started")
    assert failed["text"] == 'Run "train" (admin, project main) failed: it exited with status 3.'
    until(lambda: fresh.api.get_webhook()["waiting"] == 0)
    files = [fresh.home.log, *fresh.home.data.glob("moorage.db*")]
    assert [b"hunter2" in file.read_bytes() for file in files] == [False] * 4
    assert fresh.ok("webhook", "delete", "-y").out == "Deleted the webhook to 127.0.0.1.\n"
    assert fresh.api.get_webhook() is None
