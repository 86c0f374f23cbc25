"""How one cluster is reached and used. Cheap to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.model.cluster import Amounts


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str
    value: str | None = None
    """None tolerates any."""


@dataclass(frozen=True, slots=True)
class Pool:
    """Nodes that an autoscaler adds when a pod waits for one."""

    name: str
    max_nodes: int
    capacity: Amounts
    """Of each node."""
    labels: Mapping[str, str]
    """Those of the autoscaler's template, which give the GPU model and the architecture."""


@dataclass(frozen=True, slots=True)
class ClusterSettings:
    """With neither a file nor a text, the credentials are those of the server's own pod."""

    kubeconfig_file: str | None = None
    kubeconfig_text: str | None = field(default=None, repr=False)
    context: str | None = None
    """None is the current one."""
    namespace: str | None = None
    """None is the context's."""
    helper_image: str = "busybox:1.37-musl"
    runtime_class: str | None = None
    """For pods that have GPUs."""
    tolerations: tuple[Toleration, ...] = ()
    """Besides the GPU vendors' own taints."""
    pools: tuple[Pool, ...] = ()
