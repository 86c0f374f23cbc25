from datetime import UTC, datetime, timedelta

import psutil
import pytest

from moorage.store.log_pages import read_page
from moorage.store.logs import Logs

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def logs_with(folder, *pieces):
    """Each piece arrives a minute after the last, at a server that has just started."""
    logs = Logs(folder)
    for minutes, piece in enumerate(pieces):
        writer = logs.writer("job")
        writer.append(piece, NOON + minutes * MINUTE)
    return logs


def all_pages(logs, **options):
    lines, offset = read_page(logs, "job", **options)
    while offset is not None:
        more, offset = read_page(logs, "job", offset=offset, **options)
        lines += more
    return lines


OUTPUTS = {
    "nothing": b"",
    "empty lines": b"\n\n\na\n\n",
    "an open last line": b"a\r\nb\rc",
    "one line longer than a page": b"a\n" + b"x" * 2_500_000 + b"\nb\n",
}


@pytest.mark.parametrize("limit", [1, 7, 1000])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("output", OUTPUTS.values(), ids=list(OUTPUTS))
def test_pages_add_up_to_the_output(tmp_path, output, descending, limit):
    entries = [
        e for _, e in all_pages(logs_with(tmp_path, output), limit=limit, descending=descending)
    ]
    entries = entries[::-1] if descending else entries
    assert b"".join(entries) == output
    assert [entry for entry in entries if b"\n" in entry[:-1]] == []


@pytest.mark.parametrize("descending", [False, True])
def test_the_edge_of_a_page_cuts_no_line(tmp_path, descending):
    line = b"x" * 3000 + b"\n"
    found = all_pages(logs_with(tmp_path, line * 1000), limit=1000, descending=descending)
    assert found == [(NOON, line)] * 1000


def test_times_select_and_date_lines(tmp_path):
    logs = logs_with(tmp_path, b"a\n", b"b\nc\n", b"d\n")
    found = all_pages(logs, limit=1, start_time=NOON + MINUTE, end_time=NOON + 2 * MINUTE)
    assert found == [(NOON + MINUTE, b"b\n"), (NOON + MINUTE, b"c\n")]


def test_a_time_record_torn_by_a_crash_is_dropped(tmp_path):
    logs = logs_with(tmp_path, b"a\n")
    with (tmp_path / "job.times").open("ab") as times:
        times.write(b"torn")
    writer = logs.writer("job")
    writer.append(b"b\n", NOON + MINUTE)
    assert all_pages(logs, limit=9) == [(NOON, b"a\n"), (NOON + MINUTE, b"b\n")]


def test_a_replaced_server_that_writes_late_repeats_nothing(tmp_path):
    logs, at = Logs(tmp_path), [datetime(2030, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    replaced, successor = logs.writer("job"), logs.writer("job")
    successor.append(b"one\n", at[0])
    successor.append(b"two\n", at[1])
    replaced.append(b"one\n", at[2])
    assert (logs.read("job", 0, -1), logs.timeline("job").times) == (b"one\ntwo\n", at[:2])


def test_a_writer_holds_no_file_open_and_a_silent_job_has_a_log(tmp_path):
    logs = Logs(tmp_path)
    talkative, silent = logs.writer("talkative"), logs.writer("silent")
    talkative.append(b"a\n", NOON)
    silent.end(NOON)
    assert [f for f in psutil.Process().open_files() if f.path.startswith(str(tmp_path))] == []
    assert (logs.has("silent"), logs.has("unknown")) == (True, False)
