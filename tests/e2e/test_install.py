"""What is built from the source is whole, and runs away from the checkout."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_a_task(fresh, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(packages)
    # The dependencies are borrowed, so that no package index is needed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "venv/bin/uv").symlink_to(Path(sys.executable).with_name("uv"))

    python = tmp_path / "venv/bin/python"
    origin = fresh.ok("-c", "import moorage; print(moorage.__file__)", command=python).out
    assert origin.startswith(str(packages))
    example = ROOT / "examples/hello.dstack.yml"
    assert (
        "Hello from" in fresh.ok("-m", "moorage", "apply", "-y", "-f", example, command=python).out
    )
