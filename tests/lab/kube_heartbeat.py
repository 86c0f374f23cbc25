"""Renews the leases of simulated nodes, as their kubelets would. Arguments: SERVER CERT KEY."""

import contextlib
import json
import ssl
import sys
import time
from datetime import UTC, datetime
from http.client import HTTPException
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

server, certificate, key = sys.argv[1:]
tls = ssl.create_default_context(cafile=certificate)
tls.load_cert_chain(certificate, key)
opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
leases = f"{server}/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
headers = {"Content-Type": "application/merge-patch+json"}

while True:
    time.sleep(2)
    with contextlib.suppress(OSError, HTTPException, ValueError):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        patch = json.dumps({"spec": {"renewTime": now}}).encode()
        for lease in json.load(opener.open(f"{leases}?labelSelector=simulated"))["items"]:
            url = f"{leases}/{lease['metadata']['name']}"
            opener.open(Request(url, patch, headers, method="PATCH")).close()
