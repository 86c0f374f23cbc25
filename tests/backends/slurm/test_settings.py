import pytest
import yaml

from moorage.backends.slurm.settings import Login, SlurmSettings
from moorage.model.hardware import GIB, GpuModel
from moorage.server.backends.clusters import ClusterEntry
from moorage.server.errors import StartupError
from moorage.server.settings import read_settings_file

CLUSTER = {"name": "hpc", "hostname": "login", "user": "ada", "private_key": {"path": "key"}}


def read(folder, *others, **fields):
    backends = [*others, {"type": "slurm", "clusters": [CLUSTER | fields]}]
    file = folder / "config.yml"
    file.write_text(yaml.safe_dump({"projects": [{"name": "main", "backends": backends}]}))
    return read_settings_file(file)[1]["main"]


def gpu(model):
    return {"gpu_partitions": [{"gpu": model, "partitions": ["a"]}]}


def test_a_cluster_behind_a_jump_host(tmp_path):
    entries = read(tmp_path, proxy_jump={"hostname": "gate", "port": 2222}, **gpu("a100:80GB"))
    route = (
        Login("gate", 2222, "ada", tmp_path / "key"),
        Login("login", 22, "ada", tmp_path / "key"),
    )
    settings = SlurmSettings("hpc", route, {"a": GpuModel("nvidia", "A100", 80 * GIB)})
    assert entries == [ClusterEntry("slurm", "hpc", 30, settings)]


MISTAKES = {
    "a model of several sizes": (gpu("A100"), "Write A100:40GB or A100:80GB"),
    "a count": (gpu("H100:8"), "expected a model such as H100"),
    "a look-alike": (gpu("H1OO"), 'Did you mean "H100"'),
    "a key in the wrong place": ({"private_key": "SECRET"}, 'expected "path" or "content"$'),
    "a relative folder": ({"work_dir": "scratch"}, "starts with / or ~/"),
}


@pytest.mark.parametrize(("fields", "expected"), MISTAKES.values(), ids=list(MISTAKES))
def test_mistakes(tmp_path, fields, expected):
    with pytest.raises(StartupError, match=expected):
        read(tmp_path, **fields)


def test_clusters_of_any_kind_differ_in_name(tmp_path):
    kubernetes = {"type": "kubernetes", "kubeconfig": {"filename": "k"}, "contexts": ["hpc"]}
    with pytest.raises(StartupError, match='another cluster is named "hpc"'):
        read(tmp_path, kubernetes)
