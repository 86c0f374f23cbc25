"""How the server's owner has set up AWS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Image:
    name: str
    """The newest that matches is used. `*` and `?` are wildcards."""
    owner: str
    user: str


@dataclass(frozen=True, slots=True)
class AwsSettings:
    access_key: str | None = field(default=None, repr=False)
    """None leaves it to boto3 to find credentials."""
    secret_key: str | None = field(default=None, repr=False)
    endpoint_url: str | None = None
    regions: tuple[str, ...] | None = None
    catalog: Path | str | None = field(default=None, repr=False)
    vpc_name: str | None = None
    vpc_ids: Mapping[str, str] = field(default_factory=dict)
    default_vpcs: bool = True
    public_ips: bool = True
    iam_instance_profile: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    cpu_image: Image | None = None
    nvidia_image: Image | None = None
    experimental_instance_types: tuple[str, ...] = ()
