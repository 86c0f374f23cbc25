"""Stores a sample of the present format, which tests/store/test_upgrades.py opens ever after.

A sample is a backup, with the server's answers at the time, the agent, and the request with which
that agent starts the job that the backup has as running. Run: python -m scripts.store_sample
"""

import io
import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from moorage.agent.protocol import Frame, encode_frame
from moorage.backends.hosts.bundle import Bundle
from moorage.backends.hosts.starting import encode_launch
from moorage.client.connection import Connection
from moorage.store.migrations import REVISIONS
from tests.backends.launches import script
from tests.support.shell import Shell

SAMPLES = Path(__file__).parents[1] / "tests" / "store" / "samples"
RUNNING = 'echo before; until [ -e "$HOME/go" ]; do sleep 0.05; done; echo after; exit 7'
P = "/api/project/main"
QUESTIONS = [
    *((f"{P}/runs/get", {"run_name": name}) for name in ("done", "failed", "service", "waiting")),
    (f"{P}/secrets/get", {"name": "KEY"}),
    ("/api/users/get_user", {"username": "ann"}),
    ("/api/events/list", {"ascending": True, "limit": 20}),
]


def fill(shell: Shell) -> str:
    """Returns the id of the attempt that is running."""
    shell.ok("user", "create", "ann", "--project", "main")
    shell.api.set_secret("KEY", "sésame")
    done = shell.task("done", "cat note", files=[shell.write("note", "hello\n")])
    shell.ok("apply", "-y", "-f", done)
    shell.submit("failed", "printf '\\377'", "exit 3")
    shell.submit("service", "sleep 300", type="service", port=8000)
    shell.api.stop_run("service", abort=True)
    for name in ("failed", "service"):
        shell.finished(name)
    shell.submit("waiting", "true", resources={"gpu": 64}, retry={"duration": "1600w"})
    running = shell.submit("running", RUNNING)
    shell.printed("running", b"before")
    return str(running["latest_job_submission"]["id"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Shell(Path(folder))) as shell:
        attempt_id = fill(shell)
        shell.ok("server", "backup", "backup.tar")
        ask = Connection(shell.home, None).post
        answers = [(route, body, ask(route, body)) for route, body in QUESTIONS]
        for job in (job for _, _, run in answers if "jobs" in run for job in run["jobs"]):
            job.pop("job_connection_info", None)  # It has the server's port.
        launch = encode_launch(script(RUNNING, attempt_id), {})
        arguments = {"attempt_id": attempt_id, "launch": launch, "uploads": []}
        extras = {
            "answers.json": json.dumps(answers).encode(),
            "start": encode_frame(Frame({"id": 0, "epoch": 0, "op": "start", "args": arguments})),
            **{f"agent/{name}": source for name, source in Bundle.of_agent().sources},
        }
        with (
            tarfile.open(shell.folder / "backup.tar") as backup,
            tarfile.open(SAMPLES / f"{REVISIONS[-1]}.tar.xz", "x:xz") as sample,
        ):
            for member in backup:
                sample.addfile(member, backup.extractfile(member))
            for name, data in extras.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                sample.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main()
