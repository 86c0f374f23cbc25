"""This machine: 8 cores of 16GB each, given out one by one, and 2 GPUs as blocks 8 and 9."""

import pytest

from moorage.placement.place import place
from tests.placement.scenes import fleet, gist, host, inventory, local, request

CASES = {
    "a bare task takes one core": ({}, "", [0]),
    "the format's defaults count as unset": (
        {"cpu": "2..", "memory": "8GB..", "disk": "100GB.."},
        "",
        [0],
    ),
    "an exact count is a wish": ({"cpu": 2}, "a", [1, 2]),
    "memory takes the cores that hold it": ({"memory": "40GB"}, "", [0, 1, 2]),
    "a GPU comes with one core": ({"gpu": 1}, "a.......a", [1, 9]),
    "a range takes its lower end": ({"gpu": "H100:1..2"}, "", [0, 8]),
    "total memory takes enough cards": ({"gpu": {"total_memory": "100GB.."}}, "", [0, 8, 9]),
    "no GPU is no obstacle": ({"gpu": 0}, "", [0]),
    "held cores": ({"cpu": 8}, "a", "busy"),
    "held GPUs": ({"gpu": 2}, "........a", "busy"),
    "a job that is stopping": ({"gpu": 2}, "........A", "releasing"),
    "too many cores": ({"cpu": 9}, "", "never"),
    "too much memory": ({"memory": "129GB.."}, "", "never"),
    "too much disk": ({"disk": "1TB.."}, "", "never"),
    "another architecture": ({"cpu": "arm"}, "", "never"),
    "another model": ({"gpu": "H10"}, "", "never"),
    "another vendor": ({"gpu": "amd"}, "", "never"),
    "larger cards": ({"gpu": "81GB.."}, "", "never"),
    "newer cards": ({"gpu": {"compute_capability": "10.0"}}, "", "never"),
}


@pytest.mark.parametrize(("resources", "held", "expected"), CASES.values(), ids=list(CASES))
def test_blocks(resources, held, expected):
    outcome = place(inventory(local(8, 2, held)), request(resources=resources))
    assert gist(outcome) == (expected if isinstance(expected, str) else [("local-0", expected)])


ACCESS = {
    "is for admins": ([], {"by_admin": False}, "never"),
    "steps back once there is another fleet": ([fleet("lab", host(held="a"))], {}, "busy"),
    "serves runs that name it": ([fleet("lab", host())], {"fleets": ["local"]}, [("local-0", [0])]),
}


@pytest.mark.parametrize(("others", "fields", "expected"), ACCESS.values(), ids=list(ACCESS))
def test_it(others, fields, expected):
    assert gist(place(inventory(local(), *others), request(**fields))) == expected
