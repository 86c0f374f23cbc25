"""What a job finds when it starts: variables, files, its checkout and its Python."""

import base64
import functools
import http.server
import os
import random
import shutil
import signal
import sys
import sysconfig
import threading
import zipfile
from pathlib import Path

import pytest

from moorage.backends.executor import Archive, Checkout, Ending, Launch, Peer
from moorage.model.hardware import GIB, Gpu, GpuModel
from tests.backends.launches import (
    Story,
    commit,
    create_repo,
    entry,
    git,
    never_ran,
    pack,
    run,
    script,
)

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


async def test_a_job_inherits_only_how_the_host_is_set_up(connect, state_folder, monkeypatch):
    kept = {"PATH": os.environ["PATH"], "HOME": "/home/ada", "LC_ALL": "C", "PIP_RETRIES": "1"}
    dropped = {"MOORAGE_TOKEN": "x", "DSTACK_TOKEN": "x", "AWS_SECRET_ACCESS_KEY": "x"}
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in (kept | dropped | {"TZ": "UTC", "CUDA_VISIBLE_DEVICES": "0"}).items():
        monkeypatch.setenv(name, value)
    gpus = tuple(Gpu(uuid, GpuModel("nvidia", "H100", 80 * GIB)) for uuid in ("GPU-a", "GPU-b"))
    async with connect() as executor:
        story = await run(executor, Launch("job", ("env",), {"TZ": "CET"}, gpus=gpus))
    variables = dict(line.split("=", 1) for line in story.output.decode().splitlines())
    assert variables == kept | {
        "TZ": "CET",
        "DSTACK_WORKING_DIR": f"{state_folder}/jobs/job/work",
        "DSTACK_REPO_DIR": f"{state_folder}/jobs/job/work",
        "DSTACK_MPI_HOSTFILE": f"{state_folder}/jobs/job/hostfile",
        "PYTHONUNBUFFERED": "1",
        "CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b",
        "NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b",
        "ROCR_VISIBLE_DEVICES": "",
    }


async def test_a_job_inherits_no_ignored_signal_and_no_descriptor(connect):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        async with connect() as executor:
            ignored = await run(executor, script("kill -HUP $$", "hup"))
            piped = await run(executor, script("kill -PIPE $$", "pipe"))
            descriptors = await run(executor, script("ls /proc/$$/fd; true"))
    finally:
        signal.signal(signal.SIGHUP, before)
    assert [ignored, piped, descriptors] == [
        Story(exit_status=129),
        Story(exit_status=141),
        Story(b"0\n1\n2\n"),
    ]


async def test_the_host_file_lists_the_peers(executor):
    launch = script('cat "$DSTACK_MPI_HOSTFILE"', peers=(Peer("10.0.0.1", 8), Peer("10.0.0.2", 0)))
    assert await run(executor, launch) == Story(b"10.0.0.1 slots=8\n10.0.0.2\n")


FAILURES = {
    "no command": (Launch("job", ()), "commands: there is nothing to run."),
    "no such shell": (
        Launch("job", ("fush",)),
        'shell: could not run "fush": No such file or directory.',
    ),
    "a NUL in a variable": (
        script("true", env={"A": "\0"}),
        'commands, env: a process can\'t be given a NUL character, or a name with "=".',
    ),
    "a variable too long for the system": (
        script("true", env={"A": "x" * 3 * 1024**2}),
        'commands, env: could not run "/bin/sh": Argument list too long.',
    ),
    "a working directory inside a file": (
        script("true", working_dir="/dev/null/x"),
        "working_dir: /dev/null/x: Not a directory.",
    ),
    "an upload that is gone": (
        script("true", archives=(Archive(Path("/no/such/tar"), "x"),)),
        "The job could not be handed to its host:"
        " [Errno 2] No such file or directory: '/no/such/tar'.",
    ),
}


@pytest.mark.parametrize(("launch", "message"), FAILURES.values(), ids=list(FAILURES))
async def test_setup_fails_with(executor, launch, message):
    assert await run(executor, launch) == never_ran(Ending.SETUP_FAILED, message)


async def test_a_launch_too_large_for_a_frame_fails_alone(executor):
    story = await run(executor, script("true", env={"A": "x" * 5 * 1024**2}))
    assert story == never_ran(Ending.SETUP_FAILED, story.message)
    assert story.message.endswith("bytes is over the limit of 4194304.")
    assert await run(executor, script("true", "next")) == Story()


async def test_files_go_home_but_replace_nothing_there(connect, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".netrc").write_text("mine")
    (tmp_path / "tar").write_bytes(pack(entry("file", b"sent")))
    new, taken = ((Archive(tmp_path / "tar", path),) for path in ("~/new", "~/.netrc"))
    async with connect() as executor:
        assert await run(executor, script("cat ~/new", "new", archives=new)) == Story(b"sent")
        assert await run(executor, script("true", "taken", archives=taken)) == never_ran(
            Ending.SETUP_FAILED,
            f"files: {tmp_path}/.netrc already exists on this host and differs."
            " Remove it, or choose another path.",
        )
    assert (tmp_path / ".netrc").read_text() == "mine"


@pytest.fixture
def remote(tmp_path):
    remote = create_repo(tmp_path / "remote")
    commit(remote, {"src/latin1.txt": b"caf\xe9\n"})
    return remote


async def test_a_checkout_is_the_clone_and_the_local_changes(
    connect, remote, tmp_path, monkeypatch
):
    pushed = git(remote, "rev-parse", "HEAD").decode().strip()
    git(tmp_path, "clone", "--quiet", str(remote), "mine")
    commit(remote, {"pushed-by-someone-else": b""})
    mine = tmp_path / "mine"
    commit(mine, {"model.bin": random.Random(0).randbytes(48_000)})
    (mine / "src/latin1.txt").write_bytes(b"th\xe9 \n")
    (mine / "untracked").write_bytes(b"no newline")
    git(mine, "add", "--intent-to-add", "untracked")
    (tmp_path / "patch").write_bytes(git(mine, "diff", "--binary", pushed))
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf = true\n[apply]\nwhitespace = fix\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    checkout = Checkout(
        ".", str(remote), "main", pushed, patch=tmp_path / "patch", author_name="Bo"
    )
    text = "ls; git rev-parse HEAD; git config user.name; cat model.bin src/* untracked"
    async with connect() as executor:
        story = await run(executor, script(text, checkout=checkout))
    assert story == Story(
        f"model.bin\nsrc\nuntracked\n{pushed}\nBo\n".encode()
        + (mine / "model.bin").read_bytes()
        + b"th\xe9 \nno newline"
    )


async def test_a_commit_of_another_branch_is_fetched(executor, remote):
    git(remote, "switch", "--quiet", "--create", "other")
    wanted = commit(remote, {"other": b"found"})
    launch = script("cat other", checkout=Checkout(".", remote.as_uri(), "main", wanted))
    assert await run(executor, launch) == Story(b"found")


async def test_a_commit_is_found_though_its_branch_is_gone(executor, remote):
    merged = commit(remote, {"merged": b"found"})
    launch = script("cat merged", checkout=Checkout(".", remote.as_uri(), "deleted", merged))
    assert await run(executor, launch) == Story(b"found")


async def test_the_working_directory_may_be_inside_the_checkout(executor, remote):
    launch = script("ls", working_dir="repo/src", checkout=Checkout("..", str(remote)))
    assert await run(executor, launch) == Story(b"latin1.txt\n")


async def test_a_checkout_leaves_a_folder_with_files_alone(executor, remote, tmp_path):
    folder = tmp_path / "theirs"
    folder.mkdir()
    (folder / "thesis").touch()

    def launch(attempt_id, **fields):
        checkout = Checkout(".", str(remote), **fields)
        return script("ls -A", attempt_id, working_dir=str(folder), checkout=checkout)

    assert await run(executor, launch("refused")) == never_ran(
        Ending.SETUP_FAILED,
        f"repos: {folder} already exists and is not empty."
        " Choose another path, or set if_exists: skip.",
    )
    assert await run(executor, launch("skipped", skip_if_exists=True)) == Story(b"thesis\n")


class PrivateFiles(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'oauth2:s3cret').decode()}":
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
        return None


@pytest.fixture
def private_url(remote, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    git(remote, "update-server-info")
    handler = functools.partial(PrivateFiles, directory=remote)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/.git"
        server.shutdown()


async def test_a_token_serves_the_clone_and_is_kept_nowhere(connect, private_url, state_folder):
    wrong = Checkout(".", private_url, token="wrong")
    right = Checkout(".", private_url, token="s3cret")
    async with connect() as executor:
        refused = await run(executor, script("true", "refused", checkout=wrong))
        cloned = await run(executor, script("ls; env | grep s3cret; true", checkout=right))
    reason = f"repos: could not clone: Authentication failed for '{private_url}/'."
    assert (refused, cloned) == (never_ran(Ending.SETUP_FAILED, reason), Story(b"src\n"))
    files = (path for path in state_folder.rglob("*") if path.is_file())
    assert [path for path in files if b"s3cret" in path.read_bytes()] == []


@pytest.fixture
def offline(tmp_path):
    """Variables under which uv finds the running interpreter, and has no cache and no network."""
    return {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "UV_OFFLINE": "1",
        "UV_CACHE_DIR": str(tmp_path / "cache"),
    }


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return path


@pytest.fixture(params=["the running interpreter", "an interpreter without pip"])
def interpreter(request, tmp_path):
    if request.param == "the running interpreter":
        return VERSION
    prefix = tmp_path / "bare"
    library = prefix / f"lib/python{VERSION}"
    library.mkdir(parents=True)
    standard = Path(sysconfig.get_path("stdlib"))
    for module in standard.iterdir():
        if module.name not in ("ensurepip", "site-packages"):
            (library / module.name).symlink_to(module)
    for shared in standard.parent.glob("libpython*"):
        (prefix / "lib" / shared.name).symlink_to(shared)
    (prefix / "bin").mkdir()
    return shutil.copy(sys.executable, prefix / f"bin/python{VERSION}")


async def test_python_starts_offline_and_pip_installs_into_the_venv(
    executor, state_folder, interpreter, offline, wheel
):
    text = """
        test "$(command -v pip)" = "$VIRTUAL_ENV/bin/pip" || exit
        log=$(pip install --no-index "$WHEEL" 2>&1) || echo "$log"
        python -c 'import tiny; print(tiny.__file__)'
    """
    env = offline | {"WHEEL": str(wheel), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    installed = f"{state_folder}/jobs/job/venv/lib/python{VERSION}/site-packages/tiny.py\n"
    launch = script(text, env=env, python=str(interpreter))
    assert await run(executor, launch) == Story(installed.encode())


async def test_a_python_that_cannot_be_had_fails_the_setup(executor, offline):
    story = await run(executor, script("true", env=offline, python="/no/such/python"))
    assert story == never_ran(Ending.SETUP_FAILED, story.message)
    assert story.message.startswith("python: could not set up Python /no/such/python: ")
