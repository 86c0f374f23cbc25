"""Whatever a cluster says, the nodes that we make of it can be stored, offered and drawn."""

import pytest
from hypothesis import strategies as st

from moorage.backends.kubernetes.accounting import pod_requests
from moorage.backends.kubernetes.cursor import Anchor, Cursor
from moorage.backends.kubernetes.gpu_labels import read_gpu
from moorage.backends.kubernetes.nodes import read_node
from moorage.backends.kubernetes.quantities import millis, units
from moorage.backends.slurm import words
from moorage.backends.slurm.listings import read_history, read_jobs, read_nodes, read_partitions
from moorage.backends.slurm.picture import draw
from moorage.backends.slurm.settings import SlurmSettings
from moorage.model.cluster import MOST_GPUS
from moorage.placement.explain_clusters import load_in_words
from moorage.spec.resources import Gpu
from moorage.spec.validation import validate
from tests.backends.slurm.listings import LAB_NODE, node, partition
from tests.fuzz.inputs import fuzz, mangled, pieces_of


def assert_sane(made):
    for amounts in (made.shape.capacity, made.used):
        assert min(amounts.cpu_millis, amounts.memory_bytes, amounts.disk_bytes, amounts.gpus) >= 0
        assert amounts.gpus <= MOST_GPUS
    assert "inf" not in load_in_words(made, {}).rpartition(",")[2]


@fuzz(mangled("7500m", "1.5Gi", "129e6", "8", "1E"), examples=150)
def test_a_quantity(text):
    try:
        thousandths = millis(text)
    except ValueError as error:
        assert str(error).endswith("is not a Kubernetes quantity")  # noqa: PT017
        return
    assert (millis(f"{thousandths}m"), abs(units(text)) < 2**63) == (thousandths, True)
    if thousandths >= 0:
        amounts = dict.fromkeys(("cpu", "memory", "nvidia.com/gpu"), text)
        assert_sane(read_node({"metadata": {"name": "a"}, "status": {"allocatable": amounts}}, ()))
        pod = {"spec": {"containers": [{"name": "a", "resources": {"requests": amounts}}]}}
        assert pod_requests(pod).nvidia_gpus <= MOST_GPUS


LABELS = {
    "nvidia.com/gpu.product": mangled("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", "Tesla-T4-SHARED"),
    "nvidia.com/gpu.memory": mangled("81920"),
    "nvidia.com/gpu.replicas": mangled("4"),
    "nvidia.com/gpu.sharing-strategy": st.just("mps"),
    "cloud.google.com/gke-accelerator": mangled("nvidia-tesla-a100"),
    "cloud.google.com/gke-gpu-partition-size": mangled("1g.5gb"),
    "karpenter.k8s.aws/instance-gpu-name": mangled("a100"),
    "karpenter.k8s.aws/instance-gpu-memory": mangled("40960"),
    "node.kubernetes.io/instance-type": mangled("p4d.24xlarge"),
    "amd.com/gpu.vram": mangled("192G"),
    "amd.com/gpu.device-id": mangled("74a1"),
    "amd.com/compute-memory-partition": mangled("cpx_nps4"),
}


@fuzz(st.fixed_dictionaries({}, optional=LABELS), st.sampled_from(["nvidia", "amd"]))
def test_a_model_that_labels_name_can_be_asked_for(labels, vendor):
    model = read_gpu(labels, vendor).model
    assert 0 <= model.memory_bytes < 2**63
    assert validate(Gpu, {"name": model.name}).name == (model.name,)


STAMPED = st.lists(st.binary(max_size=50).map(lambda line: line.replace(b"\n", b"")), max_size=9)


@fuzz(STAMPED, st.data())
def test_a_log_comes_once_however_it_is_cut_and_read_again(lines, data):
    log = b"".join(b"2026-01-01T00:00:0%d.5Z %b\n" % each for each in enumerate(lines))
    cursor, output = Cursor(0, None, None), b""
    for reading in (log[: data.draw(st.integers(0, len(log)))], log):
        cursor.rewind()
        output += b"".join(map(cursor.take, data.draw(pieces_of(reading))))
    assert output == b"".join(line + b"\n" for line in lines)
    assert not lines or Anchor.parse(str(cursor.anchor)) == cursor.anchor


NODES = (
    LAB_NODE,
    "NodeName=a Partitions=gpu CPUTot=8 RealMemory=9 MemSpecLimit=8 Gres=gpu:a100-80g:8(S:0-1)",
    node(gres="gpu:1g.10gb:7", state="DOWN*", rest="GresUsed=gpu:3 Reason=Xid [root@2026-01-02]"),
)
PARTITIONS = (partition("gpu"), "PartitionName=gpu MaxNodes=4 MaxTime=1-12:00:00 State=UP")


@pytest.mark.parametrize("is_of_nodes", [True, False], ids=["nodes", "partitions"])
def test_what_scontrol_shows(is_of_nodes):
    @fuzz(mangled(*NODES) if is_of_nodes else mangled(*PARTITIONS), examples=100)
    def check(text):
        nodes, partitions = (text, PARTITIONS[0]) if is_of_nodes else (LAB_NODE, text)
        picture = draw(read_nodes(nodes), read_partitions(partitions), SlurmSettings("hpc", ()))
        for place in picture.places:
            assert_sane(place.node)

    check()


@fuzz(mangled("2|PENDING|1900000900|N/A|1:00:00|Priority|ours", "2|CANCELLED by 42|01:00:00|ours"))
def test_what_squeue_and_sacct_show(text):
    for job in filter(None, [*read_jobs(text).values(), read_history(text, "ours")]):
        starts_at = words.steady_estimate(None, job.starts_at, 1.9e9)
        assert words.explain(job.reason).isprintable()
        assert words.waiting_message(job.id, job.reason, starts_at).endswith(".")


@fuzz(st.text(st.characters(exclude_characters="\n|", exclude_categories=["Cs"])))
def test_no_name_of_a_job_hides_or_forges_another(name):
    listing = f"1|RUNNING|N/A|N/A|5:00|None|a{name}b\n2|PENDING|N/A|N/A|5:00|None|ours\n"
    found = {name: job.id for name, job in read_jobs(listing).items()}
    assert found == {f"a{name}b": "1", "ours": "2"}
