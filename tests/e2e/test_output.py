"""Output is bytes from end to end."""

import re
import sys
from base64 import b64decode
from pathlib import Path

import pytest

NUMBERED = b"".join(b"%d\n" % number for number in range(1, 300_001))


def pages(moorage, name, **query):
    submission = moorage.api.get_run(name)["latest_job_submission"]["id"]
    query |= {"run_name": name, "job_submission_id": submission}
    while True:
        page = moorage.post("logs/poll", **query)
        yield [b64decode(entry["message"]) for entry in page["logs"]]
        if page["next_token"] is None:
            return
        query["next_token"] = page["next_token"]


def peak_memory_bytes(process):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1])


def test_c1_every_line_comes_once_and_in_order(moorage):
    moorage.submit("many", "seq 300000")
    assert moorage.ok("logs", "-f", "many").raw == NUMBERED
    assert moorage.ok("logs", "many").raw == NUMBERED
    assert b"".join(line for page in pages(moorage, "many", limit=997) for line in page) == NUMBERED


def test_ps_answers_during_a_flood_of_output_that_never_ends(moorage):
    moorage.submit("flood", "while :; do echo line; done")
    moorage.printed("flood", b"line")
    assert re.search("flood .* running", moorage.ok("ps").out)


def test_c2_every_byte_is_kept_in_bounded_memory(moorage):
    parts = 'b"\\xff\\xfe\\0" + "€".encode() * 7000 + b"step 1/10\\r" * 5_000_000 + b"end"'
    expected = b"\xff\xfe\0" + "€".encode() * 7000 + b"step 1/10\r" * 5_000_000 + b"end"
    program = moorage.write("noisy.py", f"import sys\nsys.stdout.buffer.write({parts})")
    file = moorage.task("noisy", f"{sys.executable} {program}", files=[program])
    server = Path(f"/proc/{moorage.home.find_server().pid}")
    (server / "clear_refs").write_text("5")  # It forgets the peaks of earlier tests.
    before = peak_memory_bytes(server)

    assert moorage.ok("apply", "-y", "-f", file).raw.endswith(expected)
    assert moorage.ok("logs", "noisy").raw == expected
    assert (
        b"".join(line for page in pages(moorage, "noisy", limit=1000) for line in page) == expected
    )
    assert peak_memory_bytes(server) - before < len(expected) / 2


def test_a_reader_that_hangs_up_gets_no_complaint(moorage):
    moorage.submit("piped", "seq 300000")
    moorage.finished("piped")
    child = moorage.spawn("logs", "piped")
    assert child.stdout.read(2) == b"1\n"
    child.stdout.close()
    assert child.stderr.read() == b""


@pytest.mark.parametrize(("since", "expected"), [("1h", b"old\n"), ("2999-01-01T00:00Z", b"")])
def test_since(moorage, since, expected):
    moorage.submit("dated", "echo old")
    moorage.finished("dated")
    assert moorage.ok("logs", "dated", "--since", since).raw == expected
