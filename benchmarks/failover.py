"""How long a standby takes to serve, with jobs running on real SSH hosts."""

import signal
import tempfile
from pathlib import Path

from benchmarks.figures import Figure, ms, seconds
from tests.lab.hosts import open_lab
from tests.lab.postgres import open_postgres
from tests.support.pair import open_pair


def measure():
    with (
        open_lab() as lab,
        open_postgres(is_durable=True) as postgres,
        postgres.database() as url,
        tempfile.TemporaryDirectory() as folder,
        open_pair(Path(folder), lab, url) as (user, active, standby),
    ):
        user.create_fleet("lab", 3, 4, runtime="process")
        for name in ("one", "two"):
            user.submit(name, "echo up", "sleep 900", resources={"disk": "1GB.."})
            user.printed(name, b"up")

        for fault, number, is_cut in (
            ("killed", signal.SIGKILL, False),
            ("frozen and cut off", signal.SIGSTOP, True),
            ("only frozen", signal.SIGSTOP, False),
        ):
            active.process.send_signal(number)
            if is_cut:
                postgres.cut_active_server(url)
            took = seconds(standby.wait_until_active)
            yield Figure(
                f"Takeover from a server that is {fault}", ms(took), "", "< 10 s", took < 10
            )
            active.process.kill()
            active.process.wait()
            active.start()
            active, standby = standby, active
