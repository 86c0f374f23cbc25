import json
from base64 import b64decode
from pathlib import Path

import pytest

from moorage.backends.executor import (
    Archive,
    Checkout,
    Container,
    Launch,
    RegistryLogin,
    VolumeMount,
)
from moorage.backends.kubernetes.demands import placement_for, resources_for
from moorage.backends.kubernetes.layout import Account, Layout, Unfit, lay_out
from moorage.backends.kubernetes.manifests import pod_for
from moorage.backends.kubernetes.secrets import secrets_for
from moorage.backends.kubernetes.settings import ClusterSettings, Toleration
from moorage.model.cluster import Amounts, Demand

SETTINGS = ClusterSettings(runtime_class="nvidia", tolerations=(Toleration("sku", "gpu"),))


def launch(command=("train",), **fields):
    return Launch(
        "x", command, **{"container": Container("app"), "demand": Demand(Amounts())} | fields
    )


def files(*destinations):
    return tuple(Archive(Path("tar"), destination) for destination in destinations)


def test_the_simplest_pod():
    pod = pod_for(launch(("train", "$(A)$$"), env={"A": "hush"}), ClusterSettings(), "us")
    assert pod["metadata"]["labels"] == {"moorage/installation": "us", "moorage/attempt": "x"}
    assert pod["spec"] == {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "shareProcessNamespace": True,
        "terminationGracePeriodSeconds": 604800,
        "tolerations": [
            {"key": "nvidia.com/gpu", "operator": "Exists"},
            {"key": "amd.com/gpu", "operator": "Exists"},
        ],
        "volumes": [],
        "containers": [
            {
                "name": "job",
                "image": "app",
                "command": ["train", "$$(A)$$$$"],
                "env": [
                    {"name": "PYTHONUNBUFFERED", "value": "1"},
                    {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
                    {
                        "name": "A",
                        "valueFrom": {"secretKeyRef": {"name": "moorage-x.values", "key": "v0"}},
                    },
                ],
                "resources": {"requests": {}, "limits": {}},
                "securityContext": {},
                "volumeMounts": [],
            }
        ],
    }


RESOURCES = {
    "lower ends": (
        Demand(Amounts(500, 1024, 2048)),
        {"cpu": "500m", "memory": "1024", "ephemeral-storage": "2048"},
        {},
    ),
    "an upper end alone": (Demand(Amounts(), most_cpu_millis=4), {"cpu": "0m"}, {"cpu": "4m"}),
    "GPUs": (Demand(Amounts(gpus=2), gpu_vendor="amd"), {"amd.com/gpu": "2"}, {"amd.com/gpu": "2"}),
}


@pytest.mark.parametrize(("demand", "requests", "limits"), RESOURCES.values(), ids=list(RESOURCES))
def test_resources_for(demand, requests, limits):
    assert resources_for(demand) == {"requests": requests, "limits": limits}


def test_placement_admits_every_model_under_every_label():
    selectors = (("gfd", "L4"), ("gke", "l4"), ("gfd", "A100"))
    demand = Demand(Amounts(gpus=1), arch="arm", gpu_selectors=selectors, gang_id="g")
    arch = {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}
    terms = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": values}, arch]}
        for key, values in (("gfd", ["A100", "L4"]), ("gke", ["l4"]))
    ]
    gang = {"matchLabels": {"moorage/gang": "g"}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    assert placement_for(demand, SETTINGS) == {
        "runtimeClassName": "nvidia",
        "tolerations": [
            {"key": "nvidia.com/gpu", "operator": "Exists"},
            {"key": "sku", "operator": "Equal", "value": "gpu"},
        ],
        "affinity": {
            "nodeAffinity": {required: {"nodeSelectorTerms": terms}},
            "podAntiAffinity": {
                required: [{"labelSelector": gang, "topologyKey": "kubernetes.io/hostname"}]
            },
        },
    }


def test_each_node_to_avoid_has_a_requirement_of_its_own():
    affinity = placement_for(Demand(Amounts(), avoided_nodes=("a", "b")), SETTINGS)["affinity"]
    (selector,) = affinity["nodeAffinity"].values()
    fields = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in "ab"]
    assert selector == {"nodeSelectorTerms": [{"matchExpressions": [], "matchFields": fields}]}


def test_a_claim_that_is_mounted_twice_is_listed_once():
    volumes = (VolumeMount("data", "/a"), VolumeMount("data", "/b", read_only=True))
    spec = pod_for(launch(container=Container("app", volumes=volumes)), SETTINGS, "us")["spec"]
    assert spec["volumes"] == [{"name": "claim-0", "persistentVolumeClaim": {"claimName": "data"}}]
    assert spec["containers"][0]["volumeMounts"] == [
        {"name": "claim-0", "mountPath": "/a", "readOnly": False},
        {"name": "claim-0", "mountPath": "/b", "readOnly": True},
    ]


REGISTRIES = {
    "python": "https://index.docker.io/v1/",
    "team/app:1.0": "https://index.docker.io/v1/",
    "ghcr.io/team/app": "ghcr.io",
    "localhost:5000/app": "localhost:5000",
}


@pytest.mark.parametrize(("image", "registry"), REGISTRIES.items())
def test_a_login_is_for_the_images_registry(image, registry):
    private = launch(container=Container(image, RegistryLogin("ada", "hush")))
    [secret] = secrets_for(private, "us")
    config = json.loads(b64decode(secret["data"][".dockerconfigjson"]))
    assert config == {"auths": {registry: {"username": "ada", "password": "hush"}}}
    pulls = pod_for(private, SETTINGS, "us")["spec"]["imagePullSecrets"]
    assert pulls == [{"name": secret["metadata"]["name"]}]


LAYOUTS = {
    "nothing": ({}, Layout()),
    "absolute paths leave the working directory to the image": (
        {"archives": files("/a", "/a/b", "~/c")},
        Layout(archives=("/a", "/a/b", "/root/c"), roots=("/a", "/root/c")),
    ),
    "a relative path needs one": (
        {"checkout": Checkout("code", None)},
        Layout(None, "/workflow", "/workflow/code", None, "/workflow/code", (), ("/workflow",)),
    ),
    "the rest of a given one stays visible": (
        {"working_dir": "/app", "archives": files("a")},
        Layout(None, "/app", "/app", archives=("/app/a",), roots=("/app/a",)),
    ),
    "another user gets a home": (
        {"container": Container("app", user="5"), "archives": files("~/a")},
        Layout(
            Account(5, None),
            home="/home/moorage",
            archives=("/home/moorage/a",),
            roots=("/home/moorage",),
        ),
    ),
}


@pytest.mark.parametrize(("fields", "expected"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_layout(fields, expected):
    assert lay_out(launch(**fields)) == expected


UNFIT = {
    "a user's name": ({"container": Container("app", user="5:staff")}, "Use ids"),
    "the root as a destination": ({"archives": files("/a/..")}, "can't be a destination"),
    "a NUL": ({"env": {"A": "\0"}}, "NUL"),
    "skipping what is on a volume": (
        {
            "container": Container("app", volumes=(VolumeMount("v", "/v"),)),
            "checkout": Checkout("/v/code", None, skip_if_exists=True),
        },
        "if_exists: skip",
    ),
}


@pytest.mark.parametrize(("fields", "words"), UNFIT.values(), ids=list(UNFIT))
def test_no_pod_for(fields, words):
    with pytest.raises(Unfit, match=words):
        pod_for(launch(**fields), SETTINGS, "us")
