"""A standby takes over while jobs run on real SSH hosts."""

import signal
import uuid

from tests.support.pair import open_pair
from tests.support.shell import PATIENCE_SECONDS, read_until, until

STEP = 'echo {0}.; until [ -e "/shared/$SCENE/{0}" ]; do sleep 0.1; done'
SIGN_IN = 'echo $DSTACK_RUN_NAME >> "/shared/$SCENE/ledger"'


def test_no_job_is_lost_or_repeated_when_a_server_dies_or_freezes(
    lab, postgres, postgres_url, tmp_path
):
    scene = lab.shared / uuid.uuid4().hex
    scene.mkdir()
    env = {"SCENE": scene.name}
    with open_pair(tmp_path, lab, postgres_url) as (user, first, second):
        assert (first.health(), second.health()) == ((200, "running"), (503, "standby"))
        assert second("ps").err == "Error: This server is a standby. Ask the active one.\n"
        user.create_fleet("lab", 3, 4, runtime="process", queue=True)
        small = {"env": env, "resources": {"memory": "1GB..", "disk": "1GB.."}}
        steps = [STEP.format(number) for number in (1, 2, 3)]
        attached = user.spawn("apply", "-y", "-f", user.task("long", SIGN_IN, *steps, **small))
        read_until(attached.stdout, b"1.\n")
        user.submit("short", SIGN_IN, steps[0], **small)
        user.submit("queued", SIGN_IN, **small)
        user.printed("short", b"1.")

        first.process.kill()
        (scene / "1").touch()
        assert read_until(attached.stdout, b"2.\n") == b"2.\n"
        assert user.finished("queued")["status"] == "done"

        first.start()
        assert first.health() == (503, "standby")
        second.process.send_signal(signal.SIGSTOP)
        postgres.cut_active_server(postgres_url)
        first.wait_until_active()
        (scene / "2").touch()
        user.submit("unknown-to-the-frozen", SIGN_IN, steps[2], **small)
        user.printed("unknown-to-the-frozen", b"3.")
        user.printed("long", b"3.")

        second.process.send_signal(signal.SIGCONT)
        assert second.process.wait(PATIENCE_SECONDS) == 1
        last_words = second.process.stderr.read()
        assert b"another server has taken over" in last_words
        assert b"Traceback" not in last_words
        (scene / "3").touch()
        assert (attached.communicate()[0], attached.returncode) == (b"3.\n", 0)
        names = ["long", "queued", "short", "unknown-to-the-frozen"]
        assert [user.finished(name)["status"] for name in names] == ["done"] * 4
        assert sorted((scene / "ledger").read_text().split()) == names
        assert user.output("long") == b"1.\n2.\n3.\n"

        # Nobody need cut a frozen server's connection.
        second.start()
        first.process.send_signal(signal.SIGSTOP)
        second.wait_until_active()
        first.process.kill()

        with postgres.outage():
            until(lambda: second.health() == (503, "no_database"))
            assert "the database failed" in second("apply", "-y", "-f", second.task("a", ":")).err
        second.wait_until_active()
