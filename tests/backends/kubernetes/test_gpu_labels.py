import pytest

from moorage.backends.kubernetes.gpu_labels import labelled_vendor, read_gpu
from moorage.model.cluster import NodeGpu
from moorage.model.hardware import GIB, GpuModel

PRODUCT = "nvidia.com/gpu.product"
MEMORY = "nvidia.com/gpu.memory"
REPLICAS = "nvidia.com/gpu.replicas"
GKE = "cloud.google.com/gke-accelerator"
KARPENTER = "karpenter.k8s.aws/instance-gpu-name"
AUTOSCALER = "k8s.amazonaws.com/accelerator"
TYPE = "node.kubernetes.io/instance-type"
AMD_ID = "amd.com/gpu.device-id"

# In each case the first label is the one to select by.
CARDS = {
    "L4 is not L40": ({PRODUCT: "NVIDIA-L4"}, "L4", 24),
    "L40 is not L4": ({PRODUCT: "NVIDIA-L40"}, "L40", 48),
    "A10 is not A100": ({PRODUCT: "NVIDIA-A10"}, "A10", 24),
    "A100 is not A10": ({PRODUCT: "NVIDIA-A100-SXM4-80GB"}, "A100", 80),
    "memory as marketed": ({PRODUCT: "Tesla-T4", MEMORY: "15360", REPLICAS: "1"}, "T4", 16),
    "the smaller A100": ({PRODUCT: "A100-SXM4-40GB", MEMORY: "39538"}, "A100", 40),
    "two sizes, and no hint": ({PRODUCT: "NVIDIA-A100"}, "A100", 0),
    "a memory label that is no number": ({PRODUCT: "Tesla-T4", MEMORY: "lots"}, "T4", 16),
    "an unknown model": ({PRODUCT: "NVIDIA-Z900", MEMORY: "65000"}, "Z900", 63),
    "the operator before the cloud": ({PRODUCT: "NVIDIA-L4", GKE: "nvidia-l4"}, "L4", 24),
    "GKE's plain A100": ({GKE: "nvidia-tesla-a100"}, "A100", 40),
    "GKE's larger A100": ({GKE: "nvidia-a100-80gb"}, "A100", 80),
    "GKE's mega": ({GKE: "nvidia-h100-mega-80gb"}, "H100", 80),
    "GKE's RTX": ({GKE: "nvidia-rtx-pro-6000"}, "RTXPRO6000", 96),
    "Karpenter": ({KARPENTER: "t4", TYPE: "g4dn.xlarge"}, "T4", 16),
    "Karpenter's one name for two sizes": (
        {
            TYPE: "p4de.24xlarge",
            KARPENTER: "a100",
            "karpenter.k8s.aws/instance-gpu-memory": "81920",
        },
        "A100",
        80,
    ),
    "EKS' autoscaler": ({AUTOSCALER: "nvidia-tesla-k80"}, "K80", 12),
    "its one name for two sizes": ({TYPE: "p4d.24xlarge", AUTOSCALER: "nvidia-a100"}, "A100", 40),
    "a bare EKS node": ({TYPE: "g6e.xlarge"}, "L40S", 48),
    "AKS' T4": ({TYPE: "Standard_NC4as_T4_v3", "accelerator": "nvidia"}, "T4", 16),
    "AKS' A100": ({TYPE: "Standard_NC24ads_A100_v4"}, "A100", 80),
}
SLICES = {
    "MIG": ({PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb", MEMORY: "4864"}, "A100MIG1g", 5),
    "shared by name": ({PRODUCT: "Tesla-T4-SHARED"}, "T4Shared", 16),
    "shared by replicas": ({PRODUCT: "Tesla-T4", REPLICAS: "4"}, "T4Shared", 16),
    "MPS divides the memory": (
        {PRODUCT: "Tesla-T4-SHARED", REPLICAS: "4", "nvidia.com/gpu.sharing-strategy": "mps"},
        "T4Shared",
        4,
    ),
    "shared MIG": ({PRODUCT: "A100-SXM4-80GB-MIG-2g.20gb-SHARED"}, "A100MIG2gShared", 20),
    "GKE's partitions": (
        {"cloud.google.com/gke-gpu-partition-size": "1g.10gb", GKE: "nvidia-a100-80gb"},
        "A100MIG1g",
        10,
    ),
    "GKE's sharing": (
        {GKE: "nvidia-l4", "cloud.google.com/gke-max-shared-clients-per-gpu": "2"},
        "L4Shared",
        24,
    ),
    "a sixth of AKS' A10": ({TYPE: "Standard_NV6ads_A10_v5"}, "A10Shared", 4),
}
AMD = {
    "by device id": ({AMD_ID: "740f", "amd.com/gpu.vram": "64G"}, "MI210", 64),
    "in the older form": ({"beta.amd.com/gpu.device-id.74a1": "8"}, "MI300X", 192),
    "by product": ({"amd.com/gpu.product-name": "Instinct_MI210", AMD_ID: "ffff"}, "MI210", 64),
    "an unknown device": ({AMD_ID: "ffff", "beta.amd.com/gpu.vram.32G": "1"}, "GPUffff", 32),
    "on AKS": ({TYPE: "Standard_ND96isr_MI300X_v5"}, "MI300X", 192),
}


TELLS = (
    "cloud.google.com/gke-gpu-partition-size",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
    "nvidia.com/gpu.replicas",
    "amd.com/compute-memory-partition",
)


def cases(table):
    return pytest.mark.parametrize(("labels", "name", "gb"), table.values(), ids=list(table))


def expected(labels, name, gb, *, vendor="nvidia", is_slice=False):
    """A case's first label is its selector, and a slice's telling label is one of `TELLS`."""
    tell = next(((key, labels[key]) for key in TELLS if is_slice and key in labels), None)
    return NodeGpu(GpuModel(vendor, name, gb * GIB), next(iter(labels.items())), is_slice, tell)


@cases(CARDS)
def test_whole_cards(labels, name, gb):
    assert read_gpu(labels, labelled_vendor(labels)) == expected(labels, name, gb)


@cases(SLICES)
def test_slices(labels, name, gb):
    assert read_gpu(labels, "nvidia") == expected(labels, name, gb, is_slice=True)


@cases(AMD)
def test_amd(labels, name, gb):
    assert read_gpu(labels, labelled_vendor(labels)) == expected(labels, name, gb, vendor="amd")


def test_an_amd_partition_is_a_slice():
    labels = {AMD_ID: "74a1", "amd.com/compute-memory-partition": "cpx_nps4"}
    assert read_gpu(labels, "amd") == expected(labels, "MI300XCPX", 0, vendor="amd", is_slice=True)


def test_without_a_model_label_it_is_just_a_gpu():
    labels = {"kubernetes.azure.com/accelerator": "nvidia", TYPE: "Standard_New"}
    assert read_gpu(labels, "nvidia") == NodeGpu(GpuModel("nvidia", "GPU", 0), None)
