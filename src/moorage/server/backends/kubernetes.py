"""`type: kubernetes`."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.backends.kubernetes import settings as kubernetes
from moorage.model.cluster import MOST_GPUS, Amounts
from moorage.model.hardware import GIB
from moorage.server.backends.clusters import ClusterEntry
from moorage.spec.base import Model, exclusive, repeats
from moorage.spec.errors import Problem
from moorage.spec.scalars import (
    Count,
    Duration,
    NonEmptyText,
    PositiveCount,
    PositiveNumber,
    Size,
    at_least,
)

_JOBS_PER_NODE = 110


class _Kubeconfig(Model):
    filename: str | None = None
    data: str | None = Field(default=None, repr=False)

    def conflicts(self) -> Iterator[Problem]:
        if not self.filename and not self.data:
            yield Problem((), 'needs "filename" or "data"')


class _Toleration(Model):
    key: NonEmptyText
    value: str | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            key, equals, wanted = value.partition("=")
            return {"key": key, "value": wanted if equals else None}
        return value


class _Pool(Model):
    name: NonEmptyText
    max_nodes: PositiveCount
    cpu: PositiveNumber
    memory: Size
    disk: Size = 100
    gpus: Annotated[Count, Field(le=MOST_GPUS)] = 0
    labels: dict[str, str] = {}

    def as_setting(self) -> kubernetes.Pool:
        sizes = (math.floor(self.cpu * 1000), int(self.memory * GIB), int(self.disk * GIB))
        capacity = Amounts(*sizes, self.gpus, _JOBS_PER_NODE)
        return kubernetes.Pool(self.name, self.max_nodes, capacity, self.labels)


class _PerCluster(Model):
    """What a context may set for itself, and the backend for all of them."""

    namespace: NonEmptyText | None = None
    helper_image: NonEmptyText | None = None
    runtime_class: NonEmptyText | None = None
    tolerations: tuple[_Toleration, ...] | None = None
    scheduling_timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    autoscaling_pools: tuple[_Pool, ...] | None = None
    proxy_jump: Any = None
    """dstack's way to its jump pod. We have none."""


class _Context(_PerCluster):
    name: NonEmptyText

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class KubernetesBackend(_PerCluster):
    type: Literal["kubernetes"]
    kubeconfig: _Kubeconfig | None = None
    contexts: Annotated[tuple[_Context, ...], Field(min_length=1)] | None = None

    def conflicts(self) -> Iterator[Problem]:
        yield from exclusive(self, "contexts", "autoscaling_pools")
        if self.contexts and not self.kubeconfig:
            yield Problem(("contexts",), 'needs "kubeconfig"')
        for index in repeats([context.name for context in self.contexts or ()]):
            yield Problem(("contexts", index), "this context is already listed")

    def entries(self, folder: Path) -> Iterator[ClusterEntry]:
        """A relative `filename` starts at `folder`."""
        source = self.kubeconfig
        file = source.filename if source and not source.data else None
        for context in self.contexts or (None,):
            own = {name: value for name, value in context or () if value is not None}
            each = self.model_copy(update=own)
            settings = kubernetes.ClusterSettings(
                kubeconfig_file=file and str(folder / os.path.expanduser(file)),
                kubeconfig_text=source.data if source else None,
                context=context.name if context else None,
                namespace=each.namespace,
                helper_image=each.helper_image or kubernetes.ClusterSettings().helper_image,
                runtime_class=each.runtime_class,
                tolerations=tuple(
                    kubernetes.Toleration(t.key, t.value) for t in each.tolerations or ()
                ),
                pools=tuple(pool.as_setting() for pool in each.autoscaling_pools or ()),
            )
            yield ClusterEntry(
                self.type, settings.context or "", each.scheduling_timeout or 10, settings
            )
