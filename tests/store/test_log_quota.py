from datetime import UTC, datetime

import pytest

from moorage.store.logs import KEPT_END_BYTES, Logs

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
QUOTA = 2**20
OUTPUT = b"".join(b"%d\n" % number for number in range(300_000))
NOTICE = (
    b"\n[moorage: the output is cut here, because it passed the server's log_quota of 1MB."
    b" Its end follows when the job ends.]\n"
)
GAP = f"[moorage: {len(OUTPUT) - QUOTA - KEPT_END_BYTES:,} bytes are left out.]\n".encode()
CUT = OUTPUT[:QUOTA] + NOTICE + GAP + OUTPUT[-KEPT_END_BYTES:]


def serve(logs, until=None, quota=QUOTA, output=OUTPUT):
    """One server's share of the work. Without `until`, it sees the job end."""
    writer = logs.writer("job", quota)
    rest = output[writer.received : until]
    for start in range(0, len(rest), 50_000):
        writer.append(rest[start : start + 50_000], NOON)
    if until is None:
        writer.end(NOON)
    return logs.read("job", 0, -1)


RESTARTS = {
    "none": [],
    "before the cut": [1000],
    "at the cut": [QUOTA],
    "just after the cut": [QUOTA + 1],
    "again and again": [QUOTA + 10, QUOTA + 500_000, len(OUTPUT) - 5],
    "after the end, which was not committed": [None],
}


@pytest.mark.parametrize("restarts", RESTARTS.values(), ids=list(RESTARTS))
def test_restarts_change_no_byte(tmp_path, restarts):
    logs = Logs(tmp_path)
    for until in restarts:
        assert CUT.startswith(serve(logs, until))
    assert serve(logs) == CUT


TEARS = {"before the cut": QUOTA - 9, "in the notice": QUOTA + 9, "in the end": len(CUT) - 9}


@pytest.mark.parametrize("size", TEARS.values(), ids=list(TEARS))
def test_a_log_torn_by_a_loss_of_power_is_made_whole(tmp_path, size):
    serve(logs := Logs(tmp_path))
    with (tmp_path / "job.log").open("r+b") as log:
        log.truncate(size)
    assert serve(logs) == CUT


def test_a_cut_stands_when_the_quota_is_lifted(tmp_path):
    serve(logs := Logs(tmp_path), QUOTA + 1)
    assert serve(logs, quota=None) == CUT
    logs.remove("job")
    assert list(tmp_path.iterdir()) == []


def test_output_that_just_fits_is_whole(tmp_path):
    assert serve(Logs(tmp_path), output=OUTPUT[:QUOTA]) == OUTPUT[:QUOTA]
