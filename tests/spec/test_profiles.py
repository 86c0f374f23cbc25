from datetime import datetime

import pytest

from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document
from moorage.spec.errors import SpecError
from moorage.spec.profiles import Profile, find_profile, with_profile
from moorage.spec.schedule import Schedule

PROFILE = Profile(name="p", regions=["a", "b"], spot_policy="auto", retry=True, max_duration=60)
TASK = "type: task\nimage: a\n"
SERVICE = "type: service\nimage: a\nport: 80\n"
INHERITED = "regions: [a, b]\nretry: true\n"

CASES = {
    "the file wins field by field": (
        TASK + "regions: [c]\nretry: false",
        TASK + "regions: [c]\nretry: false\nspot_policy: auto\nmax_duration: 60",
    ),
    "a field that one group sets goes to the other groups": (
        SERVICE + "groups: [{replicas: 1, spot_policy: spot}, {replicas: 1}]",
        SERVICE + INHERITED + "max_duration: 60\n"
        "groups: [{replicas: 1, spot_policy: spot}, {replicas: 1, spot_policy: auto}]",
    ),
    "a fleet takes the fields that it has": (
        "type: fleet\nnodes: 1",
        "type: fleet\nnodes: 1\nspot_policy: auto\n" + INHERITED,
    ),
    "an SSH fleet takes none": ("type: fleet\nssh_config: {hosts: [a]}",) * 2,
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=list(CASES))
def test_with_profile(text, expected):
    configuration = parse_configuration(Document(text))
    assert with_profile(configuration, PROFILE) == parse_configuration(Document(expected))


@pytest.fixture
def folders(tmp_path):
    files = {
        "project/profiles.yaml": "profiles: [{name: cheap, max_price: 1}]",
        "empty/profiles.yml": "# nothing yet",
        "home/profiles.yml": "profiles: [{name: cheap}, {name: usual, default: true}]",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in ("absent", "project", "empty", "home")]


def test_the_first_folder_that_has_the_name_wins(folders):
    assert find_profile("cheap", folders) == Profile(name="cheap", max_price=1)


def test_without_a_name_the_default_is_used_if_there_is_one(folders):
    assert find_profile(None, folders) == Profile(name="usual", default=True)
    assert find_profile(None, folders[:-1]) is None


def test_an_unknown_name_is_an_error(folders):
    with pytest.raises(SpecError) as refused:
        find_profile("usal", folders)
    assert str(refused.value) == 'no profile is named "usal". Did you mean "usual"?'


def test_a_mistake_in_the_file_is_located(tmp_path):
    path = tmp_path / "profiles.yml"
    path.write_text("profiles:\n  - name: a\n    max_price: 0\n")
    with pytest.raises(SpecError) as refused:
        find_profile(None, [tmp_path])
    assert str(refused.value) == f"{path}:3: profiles[0].max_price: expected more than 0, got 0"


# 5 January 2026 is a Monday.
STARTS = {
    "strictly later": (["0 9 * * *"], "2026-01-05T09:00Z", "2026-01-06T09:00Z"),
    "in UTC": (["0 9 * * *"], "2026-01-05T10:00+02:00", "2026-01-05T09:00Z"),
    "the earliest of several": (
        ["0 9 * * *", "30 8 * * *"],
        "2026-01-05T00:00Z",
        "2026-01-05T08:30Z",
    ),
    "0 is Sunday": (["0 0 * * 0"], "2026-01-05T00:00Z", "2026-01-11T00:00Z"),
    "weekend": (["0 0 * * sat-sun"], "2026-01-10T00:00Z", "2026-01-11T00:00Z"),
    "last day": (["0 0 last * *"], "2026-02-01T00:00Z", "2026-02-28T00:00Z"),
    "leap day": (["0 0 29 2 *"], "2026-01-05T00:00Z", "2028-02-29T00:00Z"),
}


@pytest.mark.parametrize(("cron", "moment", "expected"), STARTS.values(), ids=list(STARTS))
def test_next_start(cron, moment, expected):
    start = Schedule(cron=cron).next_after(datetime.fromisoformat(moment))
    assert start == datetime.fromisoformat(expected)
