import pytest

from moorage.agent.environment import gpu_visibility

# The values for CUDA, NVIDIA's container runtime and ROCm. None is unset.
CASES = {
    "no GPUs hides them all": ({}, ("", "void", "")),
    "NVIDIA": ({"nvidia": ["GPU-a", "GPU-b"]}, ("GPU-a,GPU-b", "GPU-a,GPU-b", "")),
    "AMD leaves CUDA's variable unset for HIP": ({"amd": ["GPU-1"]}, (None, "void", "GPU-1")),
}


@pytest.mark.parametrize(("ids", "values"), CASES.values(), ids=list(CASES))
def test_gpu_visibility(ids, values):
    names = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
    expected = {name: value for name, value in zip(names, values, strict=True) if value is not None}
    assert gpu_visibility(ids) == expected
