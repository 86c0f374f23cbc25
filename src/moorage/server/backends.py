"""The backends in the server's settings."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.backends.aws.settings import AwsSettings, Image
from moorage.backends.kubernetes import settings as kubernetes
from moorage.model.cluster import Amounts
from moorage.model.hardware import GIB
from moorage.spec.base import Model, exclusive, repeats
from moorage.spec.errors import Problem
from moorage.spec.scalars import (
    Count,
    Duration,
    NonEmptyText,
    PositiveCount,
    PositiveNumber,
    Size,
    Tags,
    at_least,
    matching,
)

_JOBS_PER_NODE = 110


@dataclass(frozen=True, slots=True)
class ClusterEntry:
    region: str
    patience_seconds: int
    settings: kubernetes.ClusterSettings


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
    gpus: Count = 0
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

    def clusters(self, folder: Path) -> Iterator[ClusterEntry]:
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
            yield ClusterEntry(settings.context or "", each.scheduling_timeout or 10, settings)


class _AwsCreds(Model):
    type: Literal["default", "access_key"]
    access_key: NonEmptyText | None = Field(default=None, repr=False)
    secret_key: NonEmptyText | None = Field(default=None, repr=False)

    @classmethod
    def expand(cls, value: Any) -> Any:
        # The usual messages quote the value.
        if not isinstance(value, dict) or any(isinstance(v, list | dict) for v in value.values()):
            raise ValueError('expected "type", and for access_key "access_key" and "secret_key"')
        return value

    def conflicts(self) -> Iterator[Problem]:
        for name in ("access_key", "secret_key"):
            if self.type == "access_key" and not getattr(self, name):
                yield Problem((name,), "this field is required")
            elif self.type == "default" and getattr(self, name):
                yield Problem((name,), 'needs "type: access_key"')


class _OsImage(Model):
    name: NonEmptyText
    owner: NonEmptyText = "self"
    user: Annotated[str, matching(r"[a-z_][a-z0-9_.-]{0,31}", "a user's name, such as ubuntu")]

    def as_setting(self) -> Image:
        return Image(self.name, self.owner, self.user)


class _OsImages(Model):
    cpu: _OsImage | None = None
    nvidia: _OsImage | None = None


_AwsRegion = Annotated[str, matching(r"[a-z]+(-[a-z]+)+-[0-9]+", "a region such as us-east-1")]


class AwsBackend(Model):
    type: Literal["aws"]
    creds: _AwsCreds | None = None
    regions: Annotated[tuple[_AwsRegion, ...], Field(min_length=1)] | None = None
    catalog: NonEmptyText | None = Field(default=None, repr=False)
    endpoint_url: Annotated[str, matching(r"https?://\S+", "an http or https URL")] | None = None
    vpc_name: NonEmptyText | None = None
    vpc_ids: dict[_AwsRegion, NonEmptyText] | None = None
    default_vpcs: bool | None = None
    public_ips: bool | None = None
    iam_instance_profile: NonEmptyText | None = None
    tags: Tags | None = None
    os_images: _OsImages | None = None
    experimental_instance_types: tuple[NonEmptyText, ...] | None = None

    def conflicts(self) -> Iterator[Problem]:
        yield from exclusive(self, "vpc_name", "vpc_ids")
        if self.default_vpcs is False and not (self.vpc_name or self.vpc_ids):
            yield Problem(("default_vpcs",), 'false needs "vpc_name" or "vpc_ids"')
        for index in repeats(self.regions or ()):
            yield Problem(("regions", index), "this region is already listed")

    def as_settings(self, folder: Path) -> AwsSettings:
        """A relative `catalog` starts at `folder`."""
        catalog: Path | str | None = self.catalog
        if self.catalog and not re.match(r"https?://", self.catalog):
            catalog = folder / os.path.expanduser(self.catalog)
        images = self.os_images or _OsImages()
        return AwsSettings(
            access_key=self.creds.access_key if self.creds else None,
            secret_key=self.creds.secret_key if self.creds else None,
            endpoint_url=self.endpoint_url,
            regions=self.regions,
            catalog=catalog,
            vpc_name=self.vpc_name,
            vpc_ids=self.vpc_ids or {},
            default_vpcs=self.default_vpcs is not False,
            public_ips=self.public_ips is not False,
            iam_instance_profile=self.iam_instance_profile,
            tags=self.tags or {},
            cpu_image=images.cpu.as_setting() if images.cpu else None,
            nvidia_image=images.nvidia.as_setting() if images.nvidia else None,
            experimental_instance_types=self.experimental_instance_types or (),
        )
