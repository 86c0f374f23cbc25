"""The built-in proxy, to a pod on the lab's cluster."""

import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.load import lab_figures
from tests.lab.kube import open_kube
from tests.support.team import KubeShell


def measure():
    with (
        open_kube() as kube,
        tempfile.TemporaryDirectory() as folder,
        closing(KubeShell(Path(folder), kube)) as shell,
    ):
        shell.create_fleet()
        yield from lab_figures(shell, kube.image, "on Kubernetes")
