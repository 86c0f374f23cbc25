"""Each kind of credential against a real API server."""

import json

import pytest
import yaml

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.scripted import kubeconfig

SERVER = "https://10.231.0.1:6443"


def settings_for(kube, user, **cluster):
    authority = {"certificate-authority": f"{kube.folder}/cert.pem"}
    return ClusterSettings(kubeconfig_text=kubeconfig(SERVER, user, **(authority | cluster)))


def printing(**status):
    return {"exec": {"command": "printf", "args": ["%s", json.dumps({"status": status})]}}


async def get(settings, path="/api/v1/nodes"):
    async with open_api(settings) as api:
        return await api.call("GET", path)


async def complaint(*arguments):
    with pytest.raises(Unreachable) as raised:
        await get(*arguments)
    return str(raised.value)


async def test_credentials_that_work(kube):
    token = yaml.safe_load(kube.kubeconfig.read_text())["users"][0]["user"]["token"]
    certificate, key = kube.folder / "cert.pem", kube.folder / "key.pem"
    users = [
        {"client-certificate": str(certificate), "client-key": str(key)},
        printing(token=token),
        printing(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text()),
    ]
    inline = [kube.settings, ClusterSettings(str(kube.admin_kubeconfig))]
    for settings in inline + [settings_for(kube, user) for user in users]:
        assert (await get(settings))["kind"] == "NodeList"


async def test_refused_credentials(kube):
    assert await complaint(settings_for(kube, {"token": "expired"})) == (
        f"The cluster at {SERVER} refuses the credentials. They may have expired."
    )


@pytest.mark.parametrize("cluster", [{"certificate-authority": ""}, {"tls-server-name": "other"}])
async def test_an_untrusted_certificate(kube, cluster):
    assert await complaint(settings_for(kube, {}, **cluster)) == (
        f"The cluster at {SERVER} shows a certificate that the kubeconfig does not trust."
    )


async def test_a_missing_right(kube):
    assert await complaint(kube.settings, "/api/v1/namespaces/others/secrets") == (
        'The account "system:serviceaccount:moorage:moorage" may not list secrets in namespace'
        ' "others". Grant the rights in deploy/kubernetes/rbac.yml.'
    )
