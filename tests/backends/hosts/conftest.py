import pytest

from tests.backends.hosts.engines import open_host


@pytest.fixture(autouse=True)
def engine_socket(tmp_path_factory, monkeypatch):
    """Keeps local agents away from this machine's own engine. Nothing listens here at first."""
    path = tmp_path_factory.mktemp("engine") / "api"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    return path


@pytest.fixture
def connect(local):
    return local


@pytest.fixture(params=["docker", "podman"])
async def host(request, rough_lab):
    async with open_host(rough_lab, request.param) as host:
        yield host


@pytest.fixture
async def docker_host(rough_lab):
    async with open_host(rough_lab, "docker") as host:
        yield host
