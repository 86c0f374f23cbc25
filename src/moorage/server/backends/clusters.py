"""What the settings of any kind of cluster come to."""

from dataclasses import dataclass

from moorage.backends.kubernetes.settings import ClusterSettings
from moorage.backends.slurm.settings import SlurmSettings


@dataclass(frozen=True, slots=True)
class ClusterEntry:
    backend: str
    region: str
    patience_seconds: int
    settings: ClusterSettings | SlurmSettings
