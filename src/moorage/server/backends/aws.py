"""`type: aws`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.backends.aws.settings import AwsSettings, Image
from moorage.spec.base import Model, exclusive, repeats
from moorage.spec.errors import Problem
from moorage.spec.scalars import (
    NonEmptyText,
    Tags,
    matching,
)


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
