import pytest

from moorage.spec import gpus
from moorage.spec.resources import Gpu
from moorage.spec.validation import validate

PRODUCTS = {
    "NVIDIA H100 80GB HBM3": (81559, "H100", 80),
    "NVIDIA H100 NVL": (95830, "H100NVL", 94),
    "NVIDIA H200": (143771, "H200", 141),
    "NVIDIA GH200 480GB": (97871, "GH200", 96),
    "NVIDIA-A100-SXM4-40GB": (40960, "A100", 40),
    "NVIDIA A100 80GB PCIe": (81920, "A100", 80),
    "NVIDIA A10": (23028, "A10", 24),
    "NVIDIA A10G": (22731, "A10G", 24),
    "NVIDIA L4": (23034, "L4", 24),
    "NVIDIA L40": (46068, "L40", 48),
    "NVIDIA L40S": (46068, "L40S", 48),
    "Tesla T4": (15360, "T4", 16),
    "Tesla-T4-SHARED": (15360, "T4", 16),
    "Tesla V100-SXM2-32GB": (32768, "V100", 32),
    "Quadro RTX 6000": (24576, "RTX6000", 24),
    "NVIDIA RTX A6000": (49140, "A6000", 48),
    "NVIDIA RTX 6000 Ada Generation": (49140, "RTX6000Ada", 48),
    "NVIDIA RTX 4000 SFF Ada Generation": (20475, "RTX4000Ada", 20),
    "NVIDIA RTX PRO 6000 Blackwell Server Edition": (97887, "RTXPRO6000", 96),
    "NVIDIA GeForce RTX 4070 Ti SUPER": (16376, "RTX4070TiSUPER", 16),
    "NVIDIA GeForce RTX 4090": (49140, "RTX4090", 48),
    "NVIDIA GeForce RTX 4090 Laptop GPU": (16376, "RTX4090Laptop", 16),
    "NVIDIA GB10": (0, "GB10", 128),
    "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb": (4864, "A100MIG1g", 5),
    "AMD Instinct MI300X OAM": (196592, "MI300X", 192),
    "AMD_Radeon_RX_7900_XTX": (24560, "RX7900XTX", 24),
    "HL-225": (98304, "Gaudi2", 96),
    "NVIDIA R200 (Rubin)": (294000, "R200Rubin", 287),
    "NVIDIA 9000": (1024, "GPU9000", 1),
}


@pytest.mark.parametrize("product", PRODUCTS)
def test_identify(product):
    reported_mib, name, gigabytes = PRODUCTS[product]
    assert gpus.identify(product, reported_mib) == (name, gigabytes * 1024)
    assert validate(Gpu, name).name == (name,)


def test_every_known_name_is_itself():
    for gpu in gpus.CATALOG:
        assert gpus.identify(gpu.name, gpu.memory_gb[-1] * 1024) == (
            gpu.name,
            gpu.memory_gb[-1] * 1024,
        )
        assert validate(Gpu, gpu.name).name == (gpu.name,)


NAMES = {
    "h100": ("nvidia", (9, 0), ""),
    "MI300X": ("amd", None, ""),
    "v5litepod-8": ("google", None, ""),
    "Al00": (None, None, ' Did you mean "A100"?'),
    "NVIDIA-L40S": (None, None, ' Did you mean "L40S"?'),
    "Trainium": (None, None, ""),
}


@pytest.mark.parametrize("name", NAMES)
def test_look_up(name):
    assert (gpus.vendor_of(name), gpus.compute_capability(name), gpus.suggest(name)) == NAMES[name]
