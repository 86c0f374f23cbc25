"""The REST routes, over real HTTP."""

import json
import uuid
from contextlib import closing
from http.client import HTTPConnection

import pytest

P = "/api/project/main"
TASK = {"type": "task", "commands": ["true"]}
SOME_ID = str(uuid.UUID(int=1, version=4))
YEARS = [f"{year}-01-01T00:00" for year in range(2000, 2402)]


@pytest.fixture
def post(moorage):
    def post(path, body=b"", *, token=None, method="POST", content_type="application/json"):
        token = moorage.home.token.read_text() if token is None else token
        headers = {"Authorization": f"Bearer {token}", "Content-Type": content_type}
        with closing(HTTPConnection(moorage.home.find_server().url[len("http://") :])) as http:
            http.request(
                method, path, body if isinstance(body, bytes) else json.dumps(body), headers
            )
            response = http.getresponse()
            return response.status, json.loads(response.read())

    return post


def apply(**spec):
    return {"plan": {"run_spec": {"configuration": TASK, **spec}}, "force": False}


MISSING = {
    "project": ("/api/project/other/runs/get", {"run_name": "a"}),
    "run": (f"{P}/runs/get", {"run_name": "no such run"}),
    "run by id": (f"{P}/runs/watch", {"id": SOME_ID, "last_processed_at": "2030-01-01T00:00"}),
    "job": (f"{P}/logs/poll", {"run_name": "a", "job_submission_id": SOME_ID}),
    "fleet": (f"{P}/fleets/get", {"name": "other"}),
    "repo": (f"{P}/repos/get", {"repo_id": "a", "include_creds": True}),
}


@pytest.mark.parametrize(("path", "body"), MISSING.values(), ids=list(MISSING))
def test_a_missing_thing_is_400(post, path, body):
    status, reply = post(path, body)
    assert (status, reply["detail"][0]["code"]) == (400, "resource_not_exists")


BAD = {
    "not JSON": ("runs/get", b"{", 422),
    "not text": ("runs/get", b"\xff\xfe\xfd", 400),
    "no body": ("runs/get", b"", 422),
    "neither name nor id": ("runs/get", {}, 422),
    "half a character": ("runs/get", {"run_name": "\ud800"}, 422),
    "half a character in a path": ("runs/apply", apply(configuration_path="\ud800"), 422),
    "a NUL": ("runs/get", {"run_name": "a\0"}, 422),
    "nested without end": ("runs/get", b"[" * 100_000, 400),
    "too large": ("runs/get", b" " * (4 * 1024**2 + 1), 413),
    "a time before all times": (
        "logs/poll",
        {"run_name": "a", "job_submission_id": SOME_ID, "start_time": "0001-01-01T00:00+09:00"},
        422,
    ),
    "a token that is no offset": (
        "logs/poll",
        {"run_name": "a", "job_submission_id": SOME_ID, "next_token": "-1"},
        422,
    ),
    "not a number": ("runs/apply", apply(configuration=TASK | {"max_price": float("nan")}), 422),
    "a fleet as a run": ("runs/apply", apply(configuration={"type": "fleet"}), 422),
    "a name that is not one": ("runs/apply", apply(run_name="../x"), 400),
    "an archive never uploaded": (
        "runs/apply",
        apply(file_archives=[{"id": SOME_ID, "path": "a"}]),
        400,
    ),
    "code never uploaded": ("runs/apply", apply(repo_code_hash="0" * 64), 400),
    "no period": ("usage/get", {"times": YEARS[:1]}, 422),
    "a period that runs backwards": ("usage/get", {"times": [YEARS[1], YEARS[0]]}, 422),
    "too many periods": ("usage/get", {"times": YEARS}, 422),
    "a route that we lack": ("gateways/list", {}, 400),
}


@pytest.mark.parametrize(("route", "body", "expected"), BAD.values(), ids=list(BAD))
def test_bad_input_gets_a_sentence(post, route, body, expected):
    status, reply = post(f"{P}/{route}", body)
    assert (status, type(reply["detail"][0]["msg"])) == (expected, str)


@pytest.mark.parametrize("route", ["metrics/job/a%00", "sessions/hold?run_name=a%00"])
def test_a_nul_in_an_address_is_refused(post, route):
    status, reply = post(f"{P}/{route}", method="GET")
    assert (status, reply["detail"][0]["msg"]) == (422, "text may not contain the character U+0000")


def test_every_whole_number_of_a_request_fits_a_database(post):
    """Those of a configuration are stored inside its JSON, and have limits of their own."""
    document = post("/openapi.json", method="GET")[1]

    def too_wide(part, name):
        if isinstance(part, dict) and part.get("type") == "integer":
            if not 0 <= part.get("minimum", -1) <= part.get("maximum", 2**63) < 2**31:
                yield name, part.get("maximum")
        elif isinstance(part, dict) and "$ref" in part:
            yield from too_wide(
                document["components"]["schemas"][part["$ref"].split("/")[-1]], name
            )
        elif isinstance(part, dict | list):
            for key, item in part.items() if isinstance(part, dict) else enumerate(part):
                if key not in ("responses", "configuration", "profile"):
                    yield from too_wide(
                        item, item.get("title", name) if type(item) is dict else name
                    )

    of_output = ("Offset", "Next Token", "Tail Bytes")
    assert set(too_wide(document["paths"], "")) == {(name, 2**53) for name in of_output}


def test_a_refusal_names_fields_and_quotes_no_other_input(post):
    configuration = TASK | {"env": {"KEY": "hunter2"}, "resources": {"cpus": 1}}
    status, reply = post(f"{P}/runs/apply", apply(configuration=configuration))
    problem = {"path": ["resources", "cpus"], "message": 'unknown field. Did you mean "cpu"?'}
    assert (status, reply["problems"], "hunter2" in str(reply)) == (422, [problem], False)


def test_an_upload_past_the_limit_is_refused(post):
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    form = head + bytes(2 * 1024**2 + 1) + b"\r\n--x--\r\n"
    status, reply = post(
        "/api/files/upload_archive", form, content_type="multipart/form-data; boundary=x"
    )
    assert (status, reply["detail"][0]["msg"]) == (400, "An upload may be at most 2MB.")


def test_an_update_needs_the_run_as_it_was_planned(post):
    def update(priority, seen, force=False):
        configuration = TASK | {"name": "raced", "commands": ["sleep 300"], "priority": priority}
        plan = {"run_spec": {"configuration": configuration}, "current_resource": seen}
        return post(f"{P}/runs/apply", {"plan": plan, "force": force})

    _, first = update(0, None)
    assert [update(1, first)[0], update(2, first)[0], update(2, first, force=True)[0]] == [
        200,
        400,
        200,
    ]


def test_runs_are_listed_by_filter_and_cursor(post, moorage):
    def names(**query):
        return [run["run_spec"]["run_name"] for run in post("/api/runs/list", query)[1]]

    runs = [
        post(f"{P}/runs/apply", apply(run_name=f"listed-{n}", repo_id="listed"))[1]
        for n in range(3)
    ]
    cursor = {"prev_submitted_at": runs[1]["submitted_at"], "prev_run_id": runs[1]["id"]}
    assert names(repo_id="listed", limit=2) == ["listed-2", "listed-1"]
    assert names(repo_id="listed", **cursor) == ["listed-0"]
    assert names(repo_id="listed", ascending=True, username="admin", **cursor) == ["listed-2"]
    assert names(username="nobody") == []
    assert names(name_pattern="ISTED-1", run_type="task") == ["listed-1"]
    for run in runs:
        moorage.finished(run["run_spec"]["run_name"])
    assert names(repo_id="listed", statuses=["done"], fleet_name="local", limit=1) == ["listed-2"]
    misses = {"name_pattern": "%", "run_type": "service", "fleet_name": "a", "statuses": ["failed"]}
    assert [names(repo_id="listed", **{name: value}) for name, value in misses.items()] == [[]] * 4


def test_a_repos_credentials_are_encrypted_at_rest(post, moorage):
    creds = {"clone_url": "https://git.example/a", "private_key": None, "oauth_token": "hunter2"}
    repo = {
        "repo_id": "r",
        "repo_info": {"repo_type": "remote", "repo_name": "a"},
        "repo_creds": creds,
    }
    post(f"{P}/repos/init", repo)
    assert post(f"{P}/repos/get", {"repo_id": "r", "include_creds": True}) == (200, repo)
    assert not any(
        b"hunter2" in file.read_bytes() for file in moorage.home.data.glob("moorage.db*")
    )
