"""What the server's owner decides."""

from dataclasses import dataclass

from moorage.model.hardware import GIB

_DAY = 86400


@dataclass(frozen=True, slots=True)
class Policy:
    default_image: str = "dstackai/base:0.16-base-ubuntu24.04"
    nvcc_image: str = "dstackai/base:0.16-devel-ubuntu24.04"
    docker_image: str = "dstackai/dind"
    host_grace_period: int = 300
    """Seconds for which a host may be unreachable before its jobs are declared lost."""
    wake_timeout: int = 300
    """Seconds for which a request waits for a service to wake."""
    proxy_domain: str | None = None
    """Services also answer at `<run>.<domain>`."""
    ssh_address: str | None = None
    """The `host` or `host:port` at which clients reach the SSH endpoint."""
    console_url: str | None = None
    api_url: str | None = None
    """Where browsers reach these, if not at the server's own ports."""
    boot_timeout: int = 15 * 60
    """Seconds in which a new cloud machine must answer."""
    abandoned_after: int | None = 6 * 3600
    """Seconds after which a cloud machine that has no job and hears from no server ends itself."""
    trusted_proxies: tuple[str, ...] = ()
    """The networks whose `X-Forwarded-For` and `X-Forwarded-Proto` we believe."""
    log_quota: int | None = GIB
    """Bytes of one attempt's output after which we keep only its end."""
    min_free_disk: int = GIB // 4
    """Bytes below which new work is refused."""
    log_retention: int | None = 90 * _DAY
    """Seconds, like the next two. None keeps for good."""
    upload_retention: int | None = 7 * _DAY
    event_retention: int | None = 90 * _DAY
