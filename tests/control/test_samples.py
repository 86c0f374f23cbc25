from datetime import UTC, datetime, timedelta

import pytest

from moorage.backends.executor import GpuUsage, Usage
from moorage.control.samples import Sample, Series, idle_gpu
from moorage.spec.profiles import UtilizationPolicy

START = datetime(2030, 1, 1, 0, 0, 0, 123456, tzinfo=UTC)


def series_of(busy_by_second):
    series = Series(START, gpus=2)
    for second, busy in busy_by_second.items():
        gpus = [GpuUsage(percent, None) for percent in busy]
        series.add(START + timedelta(seconds=second), Usage(second * 1.5, 2**40 + 1), gpus)
    return series


def test_a_sample_comes_back_as_it_was():
    gpus = (GpuUsage(0, None), GpuUsage(None, None))
    assert list(series_of({10: (0, None)}).newest_first()) == [
        Sample(START + timedelta(seconds=10), 150, 2**40 + 1, gpus)
    ]


def test_the_oldest_go_first():
    series = series_of(dict.fromkeys(range(10, 5010, 10), (0, 0)))
    assert len(list(series.newest_first())) == 370
    series.shorten(most_bytes=2 * 7 * 8)
    assert [(each.at - START).seconds for each in series.newest_first()] == [5000, 4990]


QUIET = dict.fromkeys(range(0, 310, 10), (50, 1))
CASES = {
    "idle all through": (QUIET, 1),
    "not yet for long enough": ({s: b for s, b in QUIET.items() if s}, None),
    "busy once": (QUIET | {100: (1, 50)}, None),
    "unknown once": (QUIET | {100: (50, None)}, None),
    "unwatched for a while": ({s: b for s, b in QUIET.items() if not 100 < s < 200}, None),
    "no samples": ({}, None),
}


@pytest.mark.parametrize(("busy", "expected"), CASES.values(), ids=list(CASES))
def test_idle_gpu(busy, expected):
    policy = UtilizationPolicy(min_gpu_utilization=10, time_window="5m")
    assert idle_gpu(series_of(busy).newest_first(), policy) == expected
