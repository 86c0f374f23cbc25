"""`type: gateway`."""

from typing import Annotated, Literal

from pydantic import Field

from moorage.spec.base import BaseConfiguration, Model, pick
from moorage.spec.profiles import Backend
from moorage.spec.scalars import NonEmptyText, PositiveCount, Tags, read_with


class LetsEncryptCertificate(Model):
    """A certificate from Let's Encrypt."""

    type: Literal["lets-encrypt"] = "lets-encrypt"
    """Who issues it."""


class AcmCertificate(Model):
    """A certificate in AWS Certificate Manager."""

    type: Literal["acm"] = "acm"
    """Who keeps it."""
    arn: str
    """Its ARN."""


class GcpCertificate(Model):
    """A certificate in Google Cloud's Certificate Manager."""

    type: Literal["gcp-cm"] = "gcp-cm"
    """Who keeps it."""
    name: str
    """Its full resource name."""


class LoadBalancer(Model):
    """A cloud load balancer in front of a gateway."""

    type: Literal["alb"]
    """The kind of load balancer."""


def _certificate(value: object) -> Model:
    kinds: dict[str, type[Model]] = {
        "lets-encrypt": LetsEncryptCertificate,
        "acm": AcmCertificate,
        "gcp-cm": GcpCertificate,
    }
    return pick("type", kinds, value)


_AnyCertificate = LetsEncryptCertificate | AcmCertificate | GcpCertificate
Certificate = Annotated[_AnyCertificate, read_with(_certificate, _AnyCertificate)]


class Gateway(BaseConfiguration):
    """A machine that gives services a domain and TLS. Moorage refuses it: its proxy is built in."""

    type: Literal["gateway"] = "gateway"
    backend: Backend
    """Where it runs."""
    region: str
    """The region."""
    domain: str | None = None
    """Services get names under this domain. May use `${{ run.project_name }}`."""
    default: bool | None = None
    """Use it for services that name no gateway. If unset, the first gateway is the default."""
    instance_type: NonEmptyText | None = None
    """The kind of machine."""
    public_ip: bool = True
    """Give it a public address."""
    replicas: PositiveCount | None = None
    """How many machines. 1 if unset."""
    load_balancer: LoadBalancer | None = None
    """A load balancer to put in front."""
    certificate: Certificate | None = Field(default_factory=LetsEncryptCertificate)
    """Let's Encrypt if left out; `null` for no TLS."""
    tags: Tags | None = None
    """Tags for what is created in the backend."""
