import pytest

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.kubeconfig import Access, pod_access, read_access
from moorage.backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.scripted import kubeconfig

TWO_CONTEXTS = """
current-context: dev
contexts:
- {name: prod, context: {cluster: prod, user: me, namespace: ml}}
- {name: dev, context: {cluster: dev}}
clusters:
- {name: prod, cluster: {server: "https://me:secret@prod.invalid/k8s/", certificate-authority: ca}}
- {name: dev, cluster: {server: "dev.invalid:6443"}}
users:
- {name: me, user: {tokenFile: token}}
- {name: nobody}
"""
MALFORMED = "is malformed. Check it with `kubectl config view`."
FAULTS = {
    "not YAML": ("a: b\ntoken: secret: [", None, "is not valid YAML (line 2)."),
    "empty": ("", None, MALFORMED),
    "a list": ("- secret", None, MALFORMED),
    "no address": (kubeconfig("ftp://host.invalid"), None, MALFORMED),
    "a bad port": (kubeconfig("https://host.invalid:secret"), None, MALFORMED),
    "an unknown context": (TWO_CONTEXTS, "test", 'has no context "test". It has "dev", "prod".'),
    "no current context": ("contexts: []", None, "has no current context. It has none."),
    "a missing cluster": (
        "contexts: [{name: a, context: {cluster: b}}]",
        "a",
        'has no cluster "b". It has none.',
    ),
    "a SOCKS proxy": (
        kubeconfig("https://host.invalid", **{"proxy-url": "socks5://me:secret@proxy.invalid"}),
        None,
        'has a "proxy-url" that is not http or https, which is not supported.',
    ),
    "impersonation": (
        kubeconfig("https://host.invalid", {"as": "someone"}),
        None,
        'uses "as", which is not supported. Use a token, a client certificate or an exec plugin.',
    ),
}


def complaint(read, *arguments):
    with pytest.raises(Unreachable) as raised:
        read(*arguments)
    return str(raised.value)


@pytest.mark.parametrize(("text", "context", "expected"), FAULTS.values(), ids=list(FAULTS))
def test_faults(text, context, expected):
    settings = ClusterSettings(kubeconfig_text=text, context=context)
    assert complaint(read_access, settings) == f"The kubeconfig {expected}"


def test_a_missing_file_is_not_replaced_by_the_environments(tmp_path, monkeypatch):
    (tmp_path / "other").write_text(TWO_CONTEXTS)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "other"))
    assert complaint(read_access, ClusterSettings(f"{tmp_path}/mine")) == (
        f"The kubeconfig {tmp_path}/mine can't be read: No such file or directory."
    )


def test_the_current_context_is_the_default():
    settings = ClusterSettings(kubeconfig_text=TWO_CONTEXTS)
    assert read_access(settings) == Access("https://dev.invalid:6443", "default")


@pytest.mark.parametrize(("namespace", "expected"), [(None, "ml"), ("jobs", "jobs")])
def test_a_named_context_with_paths_beside_the_file(tmp_path, namespace, expected):
    (tmp_path / "config").write_text(TWO_CONTEXTS)
    settings = ClusterSettings(f"{tmp_path}/config", context="prod", namespace=namespace)
    assert read_access(settings) == Access(
        "https://prod.invalid/k8s", expected, tmp_path / "ca", token_file=tmp_path / "token"
    )


def test_in_a_pod(tmp_path):
    arguments = (ClusterSettings(), {"KUBERNETES_SERVICE_HOST": "fd00::1"}, tmp_path)
    assert complaint(pod_access, *arguments).endswith("has no service account mounted.")
    (tmp_path / "namespace").write_text("ml\n")
    assert pod_access(*arguments) == Access(
        "https://[fd00::1]:443", "ml", tmp_path / "ca.crt", token_file=tmp_path / "token"
    )


def test_outside_a_pod(tmp_path):
    assert complaint(pod_access, ClusterSettings(), {}, tmp_path) == (
        "No kubeconfig is set, and the server does not run in a pod."
    )
