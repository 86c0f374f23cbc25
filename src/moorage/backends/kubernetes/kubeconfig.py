"""Where a cluster is and who we are to it, from the settings' kubeconfig or from our own pod."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.settings import ClusterSettings

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Ignoring one of these would have us act as someone else than the file says.
_UNSUPPORTED_USER_KEYS = ("auth-provider", "username", "as", "as-groups", "as-uid")

Pem = bytes | Path
"""A file is read when it is needed, because it may be rotated."""


@dataclass(frozen=True, slots=True)
class Plugin:
    """A program that prints credentials."""

    command: str
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    api_version: str
    cluster_info: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    namespace: str
    authority: Pem | None = None
    skips_verification: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = field(default=None, repr=False)
    certificate: Pem | None = None
    key: Pem | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    plugin: Plugin | None = None


def read_access(settings: ClusterSettings) -> Access:
    """Neither `KUBECONFIG` nor ~/.kube/config is consulted: the settings name the cluster."""
    if settings.kubeconfig_text is not None:
        title, folder, text = "The kubeconfig", Path.cwd(), settings.kubeconfig_text
    elif settings.kubeconfig_file is not None:
        path = Path(os.path.expanduser(settings.kubeconfig_file)).absolute()
        title, folder = f"The kubeconfig {path}", path.parent
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            raise Unreachable(f"{title} can't be read: {error.strerror}.") from None
    else:
        return pod_access(settings, os.environ, _POD_ACCOUNT)
    # Causes are dropped below, because they quote the file, and it holds secrets.
    try:
        return _access(yaml.safe_load(text), settings, title, folder)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise Unreachable(f"{title} is not valid YAML{where}.") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Unreachable(f"{title} is malformed. Check it with `kubectl config view`.") from None


def pod_access(settings: ClusterSettings, environ: Mapping[str, str], account: Path) -> Access:
    host = environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise Unreachable("No kubeconfig is set, and the server does not run in a pod.")
    try:
        namespace = settings.namespace or (account / "namespace").read_text().strip()
    except OSError:
        raise Unreachable(
            "No kubeconfig is set, and the server's pod has no service account mounted."
        ) from None
    port = environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(server, namespace, account / "ca.crt", token_file=account / "token")


def _access(config: Any, settings: ClusterSettings, title: str, folder: Path) -> Access:
    def entry(kind: str, name: str | None) -> dict[str, Any]:
        entries = {e["name"]: e.get(kind) for e in reversed(config.get(f"{kind}s") or ())}
        if name in entries:
            return entries[name] or {}
        lack = f'{kind} "{name}"' if name else f"current {kind}"
        known = ", ".join(f'"{each}"' for each in sorted(entries)) or "none"
        raise Unreachable(f"{title} has no {lack}. It has {known}.")

    context = entry("context", settings.context or config.get("current-context"))
    cluster = entry("cluster", context["cluster"])
    user = entry("user", context["user"]) if context.get("user") else {}
    for key in _UNSUPPORTED_USER_KEYS:
        if user.get(key):
            raise Unreachable(
                f'{title} uses "{key}", which is not supported.'
                " Use a token, a client certificate or an exec plugin."
            )
    proxy_url = cluster.get("proxy-url") or None
    if proxy_url and urlsplit(proxy_url).scheme not in ("http", "https"):
        raise Unreachable(
            f'{title} has a "proxy-url" that is not http or https, which is not supported.'
        )
    return Access(
        server=_server(cluster["server"]),
        namespace=settings.namespace or str(context.get("namespace") or "default"),
        authority=_pem(cluster, "certificate-authority", folder),
        skips_verification=cluster.get("insecure-skip-tls-verify") is True,
        tls_server_name=cluster.get("tls-server-name") or None,
        proxy_url=proxy_url,
        certificate=_pem(user, "client-certificate", folder),
        key=_pem(user, "client-key", folder),
        token=(user.get("token") or "").strip() or None,
        token_file=folder / user["tokenFile"] if user.get("tokenFile") else None,
        plugin=_plugin(user["exec"], cluster, folder) if user.get("exec") else None,
    )


def _server(text: str) -> str:
    """The address is shown to users, so a password in it is dropped."""
    url = urlsplit(text if "://" in text else f"https://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("not the address of an API server")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def _pem(entry: Mapping[str, Any], key: str, folder: Path) -> Pem | None:
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data)
    return folder / str(entry[key]) if entry.get(key) else None


def _plugin(entry: Mapping[str, Any], cluster: Mapping[str, Any], folder: Path) -> Plugin:
    command = entry["command"]
    info = {key: value for key, value in cluster.items() if key != "extensions"}
    for each in cluster.get("extensions") or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            info["config"] = each["extension"]
    return Plugin(
        command=str(folder / command) if "/" in command else command,
        args=tuple(map(str, entry.get("args") or ())),
        env={str(each["name"]): str(each["value"]) for each in entry.get("env") or ()},
        api_version=entry.get("apiVersion", "client.authentication.k8s.io/v1"),
        cluster_info=info if entry.get("provideClusterInfo") else None,
    )
