"""The variables that a job gets from its host."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED_NAMES = frozenset(
    (
        *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ", "TMPDIR"),
        *("LD_LIBRARY_PATH", "CUDA_HOME", "SSH_AUTH_SOCK", "HF_HOME"),
        *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
        *_PROXIES,
        *(name.lower() for name in _PROXIES),
    )
)
_INHERITED_PREFIXES = ("LC_", "XDG_", "PIP_", "UV_", "HF_HUB_")


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    """How the host is set up, without whatever else the server was started with."""
    return {
        name: value
        for name, value in environment.items()
        if name in _INHERITED_NAMES or name.startswith(_INHERITED_PREFIXES)
    }


def job_variables(working_dir: str, repo_dir: str, hostfile: str) -> dict[str, str]:
    return {
        "DSTACK_WORKING_DIR": working_dir,
        "DSTACK_REPO_DIR": repo_dir,
        "DSTACK_MPI_HOSTFILE": hostfile,
        "PYTHONUNBUFFERED": "1",
    }


def gpu_visibility(ids_by_vendor: Mapping[str, Sequence[str]]) -> dict[str, str]:
    nvidia = ",".join(ids_by_vendor.get("nvidia", ()))
    amd = ",".join(ids_by_vendor.get("amd", ()))
    variables = {"NVIDIA_VISIBLE_DEVICES": nvidia or "void", "ROCR_VISIBLE_DEVICES": amd}
    # HIP obeys CUDA's variable too, so an empty one would hide the job's own AMD cards.
    if nvidia or not amd:
        variables["CUDA_VISIBLE_DEVICES"] = nvidia
    return variables


def mpi_hostfile(peers: Iterable[tuple[str, int]]) -> str:
    return "".join(
        f"{address} slots={gpus}\n" if gpus else f"{address}\n" for address, gpus in peers
    )
