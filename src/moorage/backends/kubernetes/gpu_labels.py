"""Which GPU a node has, from the labels that vendors and clouds put on it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from moorage.model.cluster import NodeGpu
from moorage.model.hardware import MIB, GpuModel
from moorage.spec import gpus

Labels = Mapping[str, str]

GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}

_OPERATOR_PRODUCT = "nvidia.com/gpu.product"
_OPERATOR_REPLICAS = "nvidia.com/gpu.replicas"
_GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"
_GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
_GKE_SHARERS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_KARPENTER_DOMAINS = ("karpenter.k8s.aws", "eks.amazonaws.com")
_AUTOSCALER_ACCELERATOR = "k8s.amazonaws.com/accelerator"
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_AMD_PARTITION = "amd.com/compute-memory-partition"

# These are sold in two sizes, and GKE's name leaves its size out.
_GKE_GB = {"nvidia-tesla-a100": 40, "nvidia-tesla-v100": 16, "nvidia-tesla-p100": 16}
_AMD_DEVICES = {
    "MI50": "66a1",
    "MI100": "738c 738e",
    "MI210": "740f",
    "MI250": "740c",
    "MI250X": "7408",
    "MI300A": "74a0",
    "MI300X": "74a1 74a9 74b5 74bd",
    "MI308X": "74a2 74a8 74b6",
    "MI325X": "74a5 74b9",
    "MI350X": "75a0",
    "MI355X": "75a3",
}
# AKS names no model, nor do EKS' managed node groups.
_PRODUCTS_BY_INSTANCE_TYPE = {
    r"standard_nc\d+as_t4_v3|g4dn\..*": "T4",
    r"standard_nc\d+r?s_v3|p3\..*": "V100-16GB",
    r"standard_nd40rs_v2|p3dn\..*": "V100-32GB",
    r"standard_nd96asr_v4|p4d\..*": "A100-40GB",
    r"standard_n[cd]\d+[a-z]+_a100_v4|p4de\..*": "A100-80GB",
    r"standard_nc\d+[a-z]+_h100_v5": "H100-NVL",
    r"standard_nd\d+[a-z]+_h100_v5|p5\..*": "H100",
    r"standard_nd\d+[a-z]+_h200_v5|p5en?\..*": "H200",
    r"standard_nd\d+[a-z]+_mi300x_v5": "MI300X",
    r"standard_nv(36|72)adm?s_a10_v5": "A10",
    r"standard_nv6ads_a10_v5": "A10-4GB-SHARED",
    r"standard_nv12ads_a10_v5": "A10-8GB-SHARED",
    r"standard_nv18ads_a10_v5": "A10-12GB-SHARED",
    r"g5\..*": "A10G",
    r"g5g\..*": "T4G",
    r"gr?6\..*": "L4",
    r"g6e\..*": "L40S",
    r"p6-b200\..*": "B200",
}
_SIZE = re.compile(r"(?<![0-9])([0-9]{1,6})gb", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Sighting:
    product: str
    selector: tuple[str, str]
    memory_mib: int = 0


def read_gpu(labels: Labels, vendor: str) -> NodeGpu:
    """What one unit of the vendor's resource is, on a node that has some."""
    own = _amd(labels) if vendor == "amd" else _operator(labels)
    seen = own or _gke(labels) or _eks(labels) or _instance_type(labels)
    if seen is None:
        return NodeGpu(GpuModel(vendor, "GPU", 0), None)
    product = seen.product.upper()
    is_partition = "-MIG-" in product
    # The last size in a name is a partition's own, and more exact than what it reports.
    named_mib = [int(size) * 1024 for size in _SIZE.findall(product)]
    reported_mib = seen.memory_mib
    if named_mib and (is_partition or not reported_mib):
        reported_mib = named_mib[-1]
    name, memory_mib = gpus.identify(seen.product, reported_mib)

    amd_mode = labels.get(_AMD_PARTITION, "spx").partition("_")[0].upper()
    if amd_mode != "SPX":
        name, is_partition = name + amd_mode, True
        memory_mib = reported_mib
    sharers = max(_number(labels, _OPERATOR_REPLICAS), _number(labels, _GKE_SHARERS), 1)
    is_shared = sharers > 1 or product.endswith("-SHARED")
    if is_shared:
        name += "Shared"
        # Those who take turns each see all of the memory. MPS divides it.
        if labels.get("nvidia.com/gpu.sharing-strategy") == "mps":
            memory_mib //= sharers
    model = GpuModel(vendor, name, memory_mib * MIB)
    tells = {
        _GKE_PARTITION: _GKE_PARTITION in labels,
        _AMD_PARTITION: amd_mode != "SPX",
        **{key: _number(labels, key) > 1 for key in (_OPERATOR_REPLICAS, _GKE_SHARERS)},
    }
    slice_label = next(((key, labels[key]) for key, does in tells.items() if does), None)
    return NodeGpu(model, seen.selector, is_partition or is_shared, slice_label)


def labelled_vendor(labels: Labels) -> str:
    """For a pool, which has no resources to tell by."""
    guess = read_gpu(labels, "amd")
    is_amd = _amd(labels) or gpus.vendor_of(guess.model.name) == "amd"
    return "amd" if is_amd else "nvidia"


def _operator(labels: Labels) -> _Sighting | None:
    if not (product := labels.get(_OPERATOR_PRODUCT)):
        return None
    memory_mib = _number(labels, "nvidia.com/gpu.memory")
    return _Sighting(product, (_OPERATOR_PRODUCT, product), memory_mib)


def _gke(labels: Labels) -> _Sighting | None:
    if not (product := labels.get(_GKE_ACCELERATOR)):
        return None
    name = product.upper()
    if partition := labels.get(_GKE_PARTITION):
        return _Sighting(f"{name}-MIG-{partition}", (_GKE_PARTITION, partition))
    return _Sighting(name, (_GKE_ACCELERATOR, product), _GKE_GB.get(product, 0) * 1024)


def _eks(labels: Labels) -> _Sighting | None:
    for domain in _KARPENTER_DOMAINS:
        key = f"{domain}/instance-gpu-name"
        if product := labels.get(key):
            known = gpus.find(product)
            # "a100" would admit the 40GB cards along with the 80GB ones.
            if known and len(known.memory_gb) > 1 and _INSTANCE_TYPE in labels:
                key = _INSTANCE_TYPE
            memory_mib = _number(labels, f"{domain}/instance-gpu-memory")
            return _Sighting(product.upper(), (key, labels[key]), memory_mib)
    if product := labels.get(_AUTOSCALER_ACCELERATOR):
        by_type = _instance_type(labels)
        if by_type and _SIZE.search(by_type.product):
            return by_type
        return _Sighting(product.upper(), (_AUTOSCALER_ACCELERATOR, product))
    return None


def _instance_type(labels: Labels) -> _Sighting | None:
    if instance_type := labels.get(_INSTANCE_TYPE):
        for pattern, product in _PRODUCTS_BY_INSTANCE_TYPE.items():
            if re.fullmatch(pattern, instance_type, re.IGNORECASE):
                return _Sighting(product, (_INSTANCE_TYPE, instance_type))
    return None


def _amd(labels: Labels) -> _Sighting | None:
    vram = _amd_label(labels, "vram")
    size = re.fullmatch(r"([0-9]{1,6})G", vram[0]) if vram else None
    memory_mib = int(size[1]) * 1024 if size else 0
    device, product = _amd_label(labels, "device-id"), _amd_label(labels, "product-name")
    if device:
        for name, ids in _AMD_DEVICES.items():
            if device[0].lower() in ids.split():
                return _Sighting(name, device[1], memory_mib)
    if product:
        return _Sighting(*product, memory_mib)
    return _Sighting(f"GPU{device[0]}", device[1], memory_mib) if device else None


def _amd_label(labels: Labels, name: str) -> tuple[str, tuple[str, str]] | None:
    """Its value and selector. The older form has the value in the key, and a count as value."""
    key = f"amd.com/gpu.{name}"
    if labels.get(key):
        return labels[key], (key, labels[key])
    for label, count in labels.items():
        if label.startswith((f"{key}.", f"beta.{key}.")):
            return label.partition(f"{key}.")[2], (label, count)
    return None


def _number(labels: Labels, key: str) -> int:
    value = labels.get(key, "")
    return int(value) if re.fullmatch("[0-9]{1,9}", value) else 0
