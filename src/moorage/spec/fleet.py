"""`type: fleet`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from moorage.spec.base import BaseConfiguration, Model, is_unset
from moorage.spec.env import Env
from moorage.spec.errors import Problem
from moorage.spec.limits import MAX_AMOUNT
from moorage.spec.profiles import OfferFields, Profile
from moorage.spec.ranges import range_ends
from moorage.spec.resources import Resources
from moorage.spec.scalars import Count, Duration, PortNumber, at_least, is_word, read_with
from moorage.spec.validation import expected


def _blocks(value: object) -> object:
    if value == "auto":
        return value
    digits = str(value) if is_word(value) else ""
    if not (digits.isdecimal() and len(digits) < len(str(MAX_AMOUNT)) and int(digits) >= 1):
        raise ValueError(expected("auto or a whole number from 1", value))
    return int(digits)


def _private(parse: Callable[[str], IPv4Address | IPv6Address], what: str) -> AfterValidator:
    def check(text: str) -> str:
        with suppress(ValueError):
            if parse(text).is_private:
                return text
        raise ValueError(expected(what, text))

    return AfterValidator(check)


Blocks = Annotated[int | Literal["auto"], read_with(_blocks, int | Literal["auto"])]
PrivateAddress = Annotated[str, _private(ip_address, "a private IP address such as 10.0.0.5")]
PrivateNetwork = Annotated[str, _private(ip_interface, "a private network such as 10.0.0.0/24")]


class Nodes(Model):
    """How many instances a fleet has. Shorthand: `2`, `0..8`, `0..`, `..4`."""

    shorthand = ("string", "integer")
    written_as = "a number or a range such as 0..8"

    min: Count = 0
    """How many are always kept."""
    target: Count
    """How many are created at first. `min` if unset."""
    max: Count | None = None
    """The most at any time. Unlimited if unset."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        fields = range_ends(value) if is_word(value) else value
        if not isinstance(fields, dict):
            return value
        low = 0 if fields.get("min") is None else fields["min"]
        target = low if fields.get("target") is None else fields["target"]
        return {**fields, "min": low, "target": target}

    def conflicts(self) -> Iterator[Problem]:
        if self.max is not None and self.min > self.max:
            yield Problem((), f"the lower end, {self.min}, is above the upper end, {self.max}")
        elif self.target < self.min or (self.max is not None and self.target > self.max):
            yield Problem(("target",), f"{self.target} is outside {self}")

    def __str__(self) -> str:
        if self.min == self.max:
            return str(self.min)
        return f"{self.min}..{'' if self.max is None else self.max}"


class SshKey(Model):
    """A key pair. The command line fills it in from `identity_file`."""

    public: str
    """The public key."""
    private: str | None = Field(default=None, repr=False)
    """The private key."""


class ProxyJump(Model):
    """A bastion through which hosts are reached."""

    hostname: str
    """Its name or address."""
    port: PortNumber | None = None
    """22 if unset."""
    user: str
    """Who to log in as."""
    identity_file: str
    """The path of the private key."""
    ssh_key: SshKey | None = None
    """The key itself."""


class SshLogin(Model):
    user: str | None = None
    """Who to log in as."""
    port: PortNumber | None = None
    """22 if unset."""
    identity_file: str | None = None
    """The path of the private key."""
    ssh_key: SshKey | None = None
    """The key itself."""
    proxy_jump: ProxyJump | None = None
    """A bastion to go through."""


class SshHost(SshLogin):
    """A host with settings of its own, which override the shared ones."""

    written_as = "a host name or a mapping"

    hostname: str
    """Its name or address."""
    internal_ip: PrivateAddress | None = None
    """Its address within the cluster. On every host or on none."""
    blocks: Blocks | None = None
    """Overrides the fleet's `blocks`."""


def _host(value: object) -> str | SshHost:
    return str(value) if is_word(value) else SshHost.model_validate(value)


class SshConfig(SshLogin):
    """The hosts of an SSH fleet, and the login that they share."""

    hosts: tuple[Annotated[str | SshHost, read_with(_host, str | SshHost)], ...]
    """Host names, or hosts with settings of their own."""
    network: PrivateNetwork | None = None
    """The private network in which hosts reach each other. Not with `internal_ip`."""

    def resolved_hosts(self) -> list[SshHost]:
        """Return every host as a mapping, with the shared login filled in."""
        hosts = (SshHost(hostname=host) if isinstance(host, str) else host for host in self.hosts)
        return [host.model_copy(update=self._login_for(host)) for host in hosts]

    def _login_for(self, host: SshHost) -> dict[str, object]:
        unset = {name for name in SshLogin.model_fields if getattr(host, name) is None}
        if host.identity_file or host.ssh_key:
            # The path and the key are one setting: half of each would be a different login.
            unset -= {"identity_file", "ssh_key"}
        return {name: getattr(self, name) for name in unset}


class QueueRules(Model):
    """How a fleet's queue shares it out."""

    written_as = "true, false or a mapping"

    half_life: Annotated[Duration, at_least(1, "1s")] = 24 * 3600
    """How long it takes for a user's past GPU time to count half."""
    max_gpus_per_user: Count | None = None
    """A run that would take its user past this waits. Unlimited if unset."""
    preemption: bool = False
    """Let a run stop tasks of a lower `priority`, which then wait again, ahead of the others of
    their priority."""


def _queue(value: object) -> bool | QueueRules:
    return value if isinstance(value, bool) else QueueRules.model_validate(value)


Queue = Annotated[bool | QueueRules, read_with(_queue, bool | QueueRules)]


class Fleet(OfferFields, BaseConfiguration):
    """A set of instances: SSH hosts (`ssh_config`), or the right to create some (`nodes`)."""

    hints = {
        **dict.fromkeys(Resources.model_fields, 'It belongs under "resources".'),
        **dict.fromkeys(SshConfig.model_fields, 'It belongs under "ssh_config".'),
        "termination_idle_time": 'Use "idle_duration" instead.',
        "termination_policy": 'Use "idle_duration" instead.',
    }

    type: Literal["fleet"] = "fleet"
    nodes: Nodes | None = None
    """How many instances to have in a backend. Not with `ssh_config`."""
    resources: Resources | None = None
    """Bounds on each instance in a backend. None at all if unset."""
    ssh_config: SshConfig | None = None
    """Existing hosts. Not with `nodes`."""
    env: Env = {}
    """Environment variables for SSH hosts."""
    placement: Literal["any", "cluster"] | None = None
    """`cluster` puts instances on one network, which tasks of several nodes need."""
    blocks: Blocks = 1
    """How many equal shares each instance is split into. `auto` is one for each GPU, or for each
    core if there is no GPU."""
    # Our own keys are left out of the wire form when unset, so that dstack can read it.
    runtime: Literal["container", "process"] | None = Field(default=None, exclude_if=is_unset)
    """How a job without `image` runs: in the default image, or as a plain process. Moorage only."""
    queue: Queue | None = Field(default=None, exclude_if=is_unset)
    """Let runs wait for room instead of failing, and share it fairly. Moorage only."""

    def inherit(self, profile: Profile) -> Self:
        # A profile says what to create, and an SSH fleet creates nothing.
        return self if self.ssh_config else super().inherit(profile)
