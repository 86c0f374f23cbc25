"""The zipapp, as a host with nothing but an old Python gets it."""

import ast
import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moorage.backends.executor import Archive, Checkout, Ending
from moorage.backends.hosts.bundle import PYTHON_OPTIONS, Bundle
from moorage.backends.hosts.connection import open_connection
from moorage.backends.hosts.executor import HostExecutor
from tests.backends.launches import IDLE, Story, entry, output_until, pack, script, story_of


@pytest.fixture
def oldest_python():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob("versions/3.8*/bin/python3.8"), shutil.which("python3.8")):
        # A shim of pyenv's is on the PATH even when it can't run.
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.skip("Python 3.8 is not installed")


def test_imports_only_the_standard_library():
    imported = set()
    for name, source in Bundle.of_agent().sources:
        for node in ast.walk(ast.parse(source, name, feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level > name.count("/"):
                imported.add("..")
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"moorage_agent"}


async def test_runs_on_python_3_8_and_hands_its_jobs_to_another_agent(
    oldest_python, connect, state_folder, tmp_path
):
    state_folder.mkdir()
    (tmp_path / "agent.pyz").write_bytes(Bundle.of_agent().build())
    (tmp_path / "tar").write_bytes(pack(entry("file", b"hello\n")))
    agent = await asyncio.create_subprocess_exec(
        *(oldest_python, *PYTHON_OPTIONS, tmp_path / "agent.pyz", state_folder),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    fields = {"archives": (Archive(tmp_path / "tar", "x"),), "checkout": Checkout(".", None)}
    try:
        async with open_connection(agent.stdout, agent.stdin, "old") as connection:
            old = HostExecutor(connection, dial=None)
            assert (await old.describe()).cpus > 0
            for attempt_id in ("first", "second"):
                await old.start(script(f"cat x; {IDLE}", attempt_id, gated=True, **fields))
                await old.release(attempt_id)
                await output_until(old, b"hello\n", attempt_id)
            await old.stop("first", 0)
            first = await story_of(old, "first")
            await old.forget("first")
    finally:
        agent.stdin.close()
        _, complaints = await agent.communicate()
    async with connect() as new:
        assert await new.list_attempts() == {"second"}
        await new.stop("second", 0)
        second = await story_of(new, "second")
    expected = Story(b"hello\n", Ending.STOPPED, 137, facts=("Ready", "Started", "Ended"))
    assert (first, second, complaints, agent.returncode) == (expected, expected, b"", 0)
