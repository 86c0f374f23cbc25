"""The accelerators that we know, under the short names that people type."""

import re
from dataclasses import dataclass
from typing import Literal

from moorage.spec.errors import did_you_mean

Vendor = Literal["nvidia", "amd", "google", "intel", "tenstorrent"]


@dataclass(frozen=True, slots=True)
class KnownGpu:
    name: str
    vendor: Vendor
    memory_gb: tuple[int, ...]
    """Every size that it is sold with."""
    compute_capability: tuple[int, int] | None = None


# Models are written `name=GB`, with `/` between sizes.
_NVIDIA_BY_CAPABILITY = {
    (3, 7): "K80=12",
    (5, 2): "M40=12/24 M60=8",
    (6, 0): "P100=12/16",
    (6, 1): "P4=8 P40=24 P4000=8 P5000=16 P6000=24 TITANXp=12"
    " GTX1060=3/6 GTX1070=8 GTX1070Ti=8 GTX1080=8 GTX1080Ti=11",
    (7, 0): "V100=16/32 V100S=32 TITANV=12",
    (7, 5): "T4=16 T4G=16 RTX4000=8 RTX5000=16 RTX6000=24 RTX8000=48 TITANRTX=24"
    " GTX1650=4 GTX1660=6 GTX1660SUPER=6 GTX1660Ti=6 RTX2060=6/12 RTX2060SUPER=8"
    " RTX2070=8 RTX2070SUPER=8 RTX2080=8 RTX2080SUPER=8 RTX2080Ti=11",
    (8, 0): "A30=24 A100=40/80 A800=40/80",
    (8, 6): "A2=16 A10=24 A10G=24 A16=16 A40=48"
    " A2000=6/12 A4000=16 A4500=20 A5000=24 A5500=24 A6000=48"
    " RTX3050=6/8 RTX3060=8/12 RTX3060Ti=8 RTX3070=8 RTX3070Ti=8"
    " RTX3080=10/12 RTX3080Ti=12 RTX3090=24 RTX3090Ti=24",
    (8, 9): "L4=24 L20=48 L40=48 L40S=48 RTX2000Ada=16 RTX4000Ada=20 RTX4500Ada=24"
    " RTX5000Ada=32 RTX5880Ada=48 RTX6000Ada=48 RTX4060=8 RTX4060Ti=8/16 RTX4070=12"
    " RTX4070SUPER=12 RTX4070Ti=12 RTX4070TiSUPER=16 RTX4080=16 RTX4080SUPER=16 RTX4090=24",
    (9, 0): "H20=96/141 H100=80 H100NVL=94 H200=141 H200NVL=141 H800=80 GH200=96/144",
    (10, 0): "B200=180 GB200=186",
    (10, 3): "B300=270 GB300=270",
    (12, 0): "RTXPRO4000=24 RTXPRO4500=32 RTXPRO5000=48/72 RTXPRO6000=96 RTX5050=8 RTX5060=8"
    " RTX5060Ti=8/16 RTX5070=12 RTX5070Ti=16 RTX5080=16 RTX5090=32",
    (12, 1): "GB10=128",
}
_OTHERS_BY_VENDOR: dict[Vendor, str] = {
    "amd": "MI50=16/32 MI100=32 MI210=64 MI250=128 MI250X=128 MI300A=128 MI300X=192"
    " MI308X=128/192 MI325X=256 MI350X=288 MI355X=288"
    " W7800=32/48 W7900=48 R9700=32 RX7900XT=20 RX7900XTX=24 RX9070=16 RX9070XT=16",
    "intel": "Gaudi=32 Gaudi2=96 Gaudi3=128",
    "tenstorrent": "n150=12 n300=24 p100a=28 p150=32 p300=32/64 tt-galaxy-wh=12 tt-galaxy-bh=32",
    "google": "v2=16 v3=32 v4=32 v5litepod=16 v5p=95 v6e=32",
}


def _models(table: str, vendor: Vendor, capability: tuple[int, int] | None) -> list[KnownGpu]:
    entries = (entry.split("=") for entry in table.split())
    return [
        KnownGpu(name, vendor, tuple(map(int, sizes.split("/"))), capability)
        for name, sizes in entries
    ]


CATALOG: tuple[KnownGpu, ...] = (
    *(gpu for cc, table in _NVIDIA_BY_CAPABILITY.items() for gpu in _models(table, "nvidia", cc)),
    *(gpu for vendor, table in _OTHERS_BY_VENDOR.items() for gpu in _models(table, vendor, None)),
)

_TPU_SLICE = re.compile(r"(v[0-9][a-z]*)-[0-9]+")
_LOOK_ALIKES = str.maketrans("oil", "011")
# Words of a product string that say nothing about the model.
_FILLER = re.compile(
    r"nvidia|tesla|geforce|quadro|grid|amd|instinct|radeon|intel|habana|tenstorrent|corporation"
    r"|generation|graphics|gpu|pcie|sxm[0-9]*|oam|hbm[0-9]*e?|[0-9]+gb|shared",
    re.IGNORECASE,
)
# What drivers report is a little under the size on the box; ECC takes up to an eighth.
_SMALLEST_REPORTED_SHARE = 0.86
_LARGEST_REPORTED_SHARE = 1.04

_BY_NAME = {gpu.name.lower(): gpu for gpu in CATALOG}
_BY_LOOK = {name.translate(_LOOK_ALIKES): gpu for name, gpu in _BY_NAME.items()}
_BY_PRODUCT_WORDS = {
    **{name.replace("-", ""): gpu for name, gpu in _BY_NAME.items()},
    "hl205": _BY_NAME["gaudi"],
    "hl225": _BY_NAME["gaudi2"],
    "hl325": _BY_NAME["gaudi3"],
    "hl325l": _BY_NAME["gaudi3"],
}


def find(name: str) -> KnownGpu | None:
    """Look a model up by its short name, in any case. A TPU's may name a slice, as `v6e-8` does."""
    name = name.lower()
    if tpu := _TPU_SLICE.fullmatch(name):
        name = tpu[1]
    return _BY_NAME.get(name)


def vendor_of(name: str) -> Vendor | None:
    return gpu.vendor if (gpu := find(name)) else None


def compute_capability(name: str) -> tuple[int, int] | None:
    return gpu.compute_capability if (gpu := find(name)) else None


def look_alike(name: str) -> str | None:
    """Return the model that an unknown name spells with O for 0, or I or l for 1."""
    gpu = None if find(name) else _BY_LOOK.get(name.lower().translate(_LOOK_ALIKES))
    return gpu.name if gpu else None


def suggest(name: str) -> str:
    """Return a "did you mean" for a name that is unknown but close to a known one."""
    if find(name):
        return ""
    product = _recognize(_words(name))
    closest = look_alike(name) or (product.name if product else name)
    return did_you_mean(closest, (gpu.name for gpu in CATALOG))


def identify(product: str, memory_mib: int) -> tuple[str, int]:
    """Turn what a driver or a node label reports into a short name and the marketed MiB."""
    words = _words(product)
    # A MIG slice is not the card that it is cut from, so it keeps a name of its own.
    gpu = None if "MIG" in words else _recognize(words)
    if gpu is None:
        return _own_name(words), _whole_gb(memory_mib)
    if memory_mib <= 0 and len(gpu.memory_gb) == 1:
        # Cards that share the host's memory report none.
        return gpu.name, gpu.memory_gb[0] * 1024
    for size_mib in (size * 1024 for size in gpu.memory_gb):
        if _SMALLEST_REPORTED_SHARE <= memory_mib / size_mib <= _LARGEST_REPORTED_SHARE:
            return gpu.name, size_mib
    return gpu.name, _whole_gb(memory_mib)


def _words(product: str) -> list[str]:
    return [word for word in re.findall(r"[A-Za-z0-9]+", product) if not _FILLER.fullmatch(word)]


def _recognize(words: list[str]) -> KnownGpu | None:
    """Find the longest run of whole words that spells a model, so that L40S is never L4."""
    words = [word.lower() for word in words[:8] if word.lower() != "sff"]
    if "laptop" in words:
        return None
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            if gpu := _BY_PRODUCT_WORDS.get("".join(words[start : start + length])):
                return gpu
    return None


def _own_name(words: list[str]) -> str:
    name = "".join(words)
    # The shorthand takes a token for a name only if it starts with a letter.
    return name if name[:1].isalpha() else f"GPU{name}"


def _whole_gb(memory_mib: int) -> int:
    return round(memory_mib / 1024) * 1024 or memory_mib
