"""Pulls, from the lab's registries."""

import base64
import json
import uuid

from moorage.backends.executor import Ending, Pulling, RegistryLogin
from tests.backends.hosts.engines import assemble
from tests.backends.launches import (
    Story,
    follow_to_end,
    never_ran,
    output_until,
    run,
    script,
    story_of,
)


def new_name():
    return f"new-{uuid.uuid4().hex}"


def in_private_registry(image):
    """Both registries serve the same images."""
    return image.replace(":5000/", ":5001/")


async def progress_of(executor, launch):
    await executor.start(launch)
    facts = await follow_to_end(executor, launch.attempt_id)
    return [fact for fact in facts if isinstance(fact, Pulling)]


async def test_an_absent_image_is_pulled_once_with_progress(host):
    image = assemble(host.lab, f"{new_name()}:1", "head -c 3000000 /dev/urandom >weights")
    async with host.connect() as executor:
        first = await progress_of(executor, host.job("true", "first", {"image": image}))
        second = await progress_of(executor, host.job("true", "second", {"image": image}))
    assert (first[-1].done_bytes, second) == (first[-1].total_bytes, [])
    if host.engine == "docker":  # Podman counts only layers that take over a second.
        assert 3_000_000 < first[-1].total_bytes < 6_000_000


async def test_latest_follows_its_registry_while_that_answers(host):
    name = new_name()
    other = assemble(host.lab, f"{name}:other")
    stories = []
    async with host.connect() as executor:
        for version in ("1", "2"):
            image = assemble(host.lab, name, f"echo {version} >version")
            stories.append(await run(executor, host.job("cat /version", version, {"image": image})))
        host.lab.exec(0, "rm", "-r", f"/root/registry/docker/registry/v2/repositories/tests/{name}")
        stale = await run(executor, host.job("cat /version", "3", {"image": image}))
    warning, output = stale.output.decode().splitlines()
    assert (stories, output) == ([Story(b"1\n"), Story(b"2\n")], "2")
    assert warning.startswith(f"moorage: using this host's copy of {image}, since it could not")
    assert host.exec(host.engine, "images", "--quiet", other) == ""


async def test_a_login_is_needed_and_is_kept_nowhere(host):
    image = in_private_registry(assemble(host.lab, f"{new_name()}:1"))
    logins = {
        "none": None,
        "wrong": RegistryLogin("mallory", "hunter2"),
        "right": host.lab.registry_login,
    }
    async with host.connect() as executor:
        stories = {
            name: await run(
                executor, host.job("true", name, {"image": image, "registry_login": login})
            )
            for name, login in logins.items()
        }
    assert stories.pop("right") == Story()
    for story in stories.values():
        assert story == never_ran(Ending.PULL_FAILED, story.message)
        assert story.message.startswith(f"image: could not pull {image}: ")
        assert "auth" in story.message
    search = 'grep -rlsD skip -e hunter2 -e "$0" /root /run/containers /run/user; true'
    assert host.exec("sh", "-c", search, host.lab.registry_login.password) == ""


async def test_the_users_own_docker_login_serves(host):
    image = in_private_registry(assemble(host.lab, f"{new_name()}:1"))
    login = host.lab.registry_login
    auth = base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
    host.exec("mkdir", "-p", "/root/.docker")
    settings = {"auths": {image.partition("/")[0]: {"auth": auth}}}
    host.lab.put(host.number, "/root/.docker/config.json", json.dumps(settings))
    async with host.connect() as executor:
        assert await run(executor, host.job("true", container={"image": image})) == Story()


async def test_a_missing_image_fails_with_the_registrys_reason(host):
    image = f"{host.lab.address(0)}:5000/no/such:image"
    async with host.connect() as executor:
        story = await run(executor, host.job("true", container={"image": image}))
    assert story == never_ran(Ending.PULL_FAILED, story.message)
    assert "manifest unknown" in story.message


SILENT_REGISTRY = """
import signal, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], "listening")
caller = server.accept()
print("asked")
signal.pause()
"""


async def test_a_stop_ends_a_pull(host):
    async with host.connect() as executor:
        await executor.start(
            script('exec python3 -c "$CODE"', "registry", env={"CODE": SILENT_REGISTRY})
        )
        port = int((await output_until(executor, b"listening\n", "registry")).split()[0])
        await executor.start(host.job("true", container={"image": f"127.0.0.1:{port}/slow:1"}))
        await output_until(executor, b"asked\n", "registry")
        await executor.stop("job", None)
        story = await story_of(executor)
        await executor.stop("registry", 0)
    assert story == never_ran(Ending.STOPPED)
