"""`type: slurm`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from moorage.backends.slurm.settings import Login, SlurmSettings
from moorage.model.hardware import GIB, GpuModel
from moorage.server.backends.clusters import ClusterEntry
from moorage.spec import gpus
from moorage.spec.base import Model, repeats
from moorage.spec.errors import Problem, show
from moorage.spec.resources import Gpu
from moorage.spec.scalars import Duration, NonEmptyText, PortNumber, at_least, matching

_Name = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", "a name such as hpc-1")]
_SlurmName = Annotated[str, matching(r"[^\s,]+", "one name, as Slurm has it")]
_Partitions = Annotated[tuple[_SlurmName, ...], Field(min_length=1)]
_Folder = Annotated[str, matching(r"(~|~?/[^\n]*)", "a path that starts with / or ~/")]


def _gpu_model(value: object) -> GpuModel:
    wanted = Gpu.model_validate(value) if isinstance(value, str) else None
    if not wanted or len(wanted.name or ()) != 1 or "count" in wanted.model_fields_set:
        raise ValueError(f"expected a model such as H100 or nvidia:A100:80GB, not {show(value)}")
    (name,) = wanted.name or ()
    known = gpus.find(name)
    memory_gb = wanted.memory and wanted.memory.min
    if known and not memory_gb and len(known.memory_gb) > 1:
        choices = " or ".join(f"{known.name}:{size}GB" for size in known.memory_gb)
        raise ValueError(f"{known.name} comes in several sizes. Write {choices}")
    return GpuModel(
        wanted.vendor or (known.vendor if known else "nvidia"),
        known.name if known else name,
        round((memory_gb or (known.memory_gb[0] if known else 0)) * GIB),
    )


class _GpuPartitions(Model):
    gpu: Annotated[GpuModel, PlainValidator(_gpu_model)]
    partitions: _Partitions


class _PrivateKey(Model):
    path: str | None = None
    content: str | None = Field(default=None, repr=False)

    @classmethod
    def expand(cls, value: Any) -> Any:
        # The usual messages quote the value.
        if not isinstance(value, dict) or any(isinstance(v, list | dict) for v in value.values()):
            raise ValueError('expected "path" or "content"')
        return value

    def conflicts(self) -> Iterator[Problem]:
        if not self.path and not self.content:
            yield Problem((), 'needs "path" or "content"')

    def as_setting(self, folder: Path) -> Path | str:
        return self.content or folder / os.path.expanduser(self.path or "")


class _Jump(Model):
    hostname: NonEmptyText
    port: PortNumber | None = None
    user: NonEmptyText | None = None
    private_key: _PrivateKey | None = None


class _Cluster(Model):
    name: _Name
    hostname: NonEmptyText
    port: PortNumber | None = None
    user: NonEmptyText
    private_key: _PrivateKey
    proxy_jump: _Jump | None = None
    gpu_partitions: tuple[_GpuPartitions, ...] | None = None
    cpu_partitions: _Partitions | None = None
    account: _SlurmName | None = None
    qos: _SlurmName | None = None
    work_dir: _Folder | None = None
    scheduling_timeout: Annotated[Duration, at_least(1, "1s")] | None = None

    def conflicts(self) -> Iterator[Problem]:
        names = [name for each in self.gpu_partitions or () for name in each.partitions]
        for index in repeats(names):
            yield Problem(("gpu_partitions",), f"partition {show(names[index])} is listed twice")

    def as_settings(self, folder: Path) -> SlurmSettings:
        route = tuple(
            Login(
                hop.hostname,
                hop.port or 22,
                hop.user or self.user,
                (hop.private_key or self.private_key).as_setting(folder),
            )
            for hop in (self.proxy_jump, self)
            if hop is not None
        )
        models = {name: each.gpu for each in self.gpu_partitions or () for name in each.partitions}
        return SlurmSettings(
            name=self.name,
            route=route,
            gpu_partitions=None if self.gpu_partitions is None else models,
            cpu_partitions=self.cpu_partitions,
            account=self.account,
            qos=self.qos,
            work_dir=(self.work_dir or "~").rstrip("/"),
        )


class SlurmBackend(Model):
    type: Literal["slurm"]
    clusters: Annotated[tuple[_Cluster, ...], Field(min_length=1)]

    def entries(self, folder: Path) -> Iterator[ClusterEntry]:
        """A relative key's `path` starts at `folder`."""
        for each in self.clusters:
            patience_seconds = each.scheduling_timeout or 30
            yield ClusterEntry(self.type, each.name, patience_seconds, each.as_settings(folder))
