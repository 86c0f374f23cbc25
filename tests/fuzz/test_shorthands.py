"""Each grammar gives a value that its printer and the wire keep, or says what it expected."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import strategies as st
from pydantic import TypeAdapter

from moorage.model.units import duration
from moorage.spec.env import Env
from moorage.spec.errors import SpecError
from moorage.spec.interpolation import escape, interpolate
from moorage.spec.mounts import File, Mount, Repo
from moorage.spec.ports import Port
from moorage.spec.ranges import CountRange, SizeRange
from moorage.spec.resources import ComputeCapability, Cpu, Gpu
from moorage.spec.scalars import Duration, IdleLimit, one_or_more
from moorage.spec.schedule import Schedule
from moorage.spec.validation import validate
from tests.fuzz.inputs import assert_in_our_words, fuzz, mangled

PRINTED = {
    "a count": (CountRange, "4", "0..8", "2..", "..8"),
    "a size": (SizeRange, "512MB", "0.5GB..1.5TB", "1e3..", "..80 GB"),
    "cores": (Cpu, "4", "arm:2..8"),
    "GPUs": (Gpu, "A100,H100:40GB..80GB:1..4", "nvidia:2", "tpu-v5p-8", "24GB.."),
}
OTHERS = {
    "a compute capability": (ComputeCapability, "7.5"),
    "a duration": (Duration, "90", "5m", "1 w"),
    "a limit": (IdleLimit, "off", "-1", "2h"),
    "a port": (Port, "8080", "80:8080", "*:8080"),
    "a mount": (Mount, "data:/data/1", "/mnt/2:/data"),
    "a file": (File, "a/1.txt", "C:\\a:~/b"),
    "a repo": (Repo, ".:/src", "https://host:443/repo:/src", "git@host:repo:src"),
}


def read(kind, text):
    try:
        return validate(kind, text)
    except SpecError as error:
        assert_in_our_words(error)
        return None


@pytest.mark.parametrize("name", PRINTED | OTHERS)
def test_a_shorthand(name):
    written_as, *samples = (PRINTED | OTHERS)[name]
    kind = TypeAdapter(written_as)

    @fuzz(mangled(*samples))
    def check(text):
        if (value := read(kind, text)) is not None:
            wire = json.dumps(kind.dump_python(value, mode="json"), allow_nan=False)
            assert validate(kind, json.loads(wire)) == value
            if name in PRINTED:
                assert str(validate(kind, str(value))) == str(value)

    check()


ENV = TypeAdapter(Env)


@fuzz(mangled("A_1=b=2", "A"))
def test_a_variable_keeps_all_after_its_first_equals_sign(text):
    if (variables := read(ENV, one_or_more(text))) and "=" in text:
        assert list(variables.items()) == [tuple(text.split("=", 1))]


CRONS = ("0 0 * * *", "*/15 9-17 1,15 jan-mar mon-fri", "30 4 last 2 *", "0 0 29 2 1", "5 5 31 * 0")
MOMENTS = st.datetimes(datetime(2020, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


@fuzz(mangled(*CRONS) | st.sampled_from(CRONS), MOMENTS)
def test_a_schedule_that_is_accepted_always_has_a_next_start(text, moment):
    if schedule := read(Schedule, {"cron": text}):
        start = schedule.next_after(moment)
        assert (start > moment, start.second) == (True, 0)
        assert schedule.next_after(start - timedelta(seconds=1)) == start


SECONDS = TypeAdapter(Duration)


@fuzz(st.integers(0, 10**9))
def test_a_duration_is_shown_to_its_second_unit(seconds):
    shown = sum(validate(SECONDS, part) for part in duration(seconds).split())
    assert 0 <= seconds - shown <= seconds / 24


@fuzz(mangled("a ${{ run.args }} $${{ b }}", "$$${{${{ groups[0].nodes[1].IP_ADDRESS }}}}"))
def test_any_text_can_be_escaped(text):
    assert interpolate(escape(text), {}) == text
    with suppress(ValueError):
        interpolate(text, {"run": {"args": "${{ run.args }}"}}, keep=["groups"])
