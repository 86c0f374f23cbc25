# ruff: noqa: N802 (a method that answers an action has its name)
"""moto's EC2 server on loopback, with what it lacks added, and controls for tests.

It runs on threads of the test's process. An access key selects an `Account`.
"""

import base64
import functools
import itertools
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import boto3
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import ec2_backends, elastic_network_interfaces
from moto.ec2.models.amis import Ami
from moto.ec2.models.instances import StateReason
from moto.ec2.responses import EC2Response
from moto.server import ThreadedMotoServer

from tests.lab.aws import CATALOG, OFFLINE
from tests.support.shell import PATIENCE_SECONDS, until

REGIONS = ("us-east-1", "eu-west-1")
REGION = REGIONS[0]
CPU_IMAGE, GPU_IMAGE = "ami-00000000000000c02", "ami-00000000000000901"

_UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-"
_IMAGES = [
    ("ami-00000000000000c01", f"{_UBUNTU}20250101", "099720109477", 2025),
    (CPU_IMAGE, f"{_UBUNTU}20260101", "099720109477", 2026),
    ("ami-00000000000000bad", f"{_UBUNTU}20270101", "111111111111", 2027),
    (GPU_IMAGE, "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 1", "amazon", 2026),
    ("ami-00000000000000001", "our-own-1", None, 2026),
]
_STATUSES = {"InsufficientInstanceCapacity": 500, "InternalError": 500, "Unavailable": 503}
_STATUSES |= {"RequestLimitExceeded": 503, "UnauthorizedOperation": 403, "AuthFailure": 401}
_NOWHERE = "127.0.0.9"
_ACCOUNTS = {}
_ACCOUNT_IDS = itertools.count(10**11)


@dataclass(frozen=True)
class Instance:
    id: str
    region: str
    zone: str
    type: str
    state: str
    is_spot: bool
    tags: dict
    host: int | None
    """Its number in `Account.machines`."""
    request: dict
    """The parameters of RunInstances."""

    @property
    def is_ours(self):
        return "moorage:installation" in self.tags


class Hold:
    """Calls wait here until `release`."""

    def __init__(self):
        self.waiting = []
        self._released = threading.Event()

    def wait_for(self, count=1):
        until(lambda: len(self.waiting) >= count)

    def release(self):
        self._released.set()

    def stay(self, parameters):
        self.waiting.append(parameters)
        self._released.wait(PATIENCE_SECONDS)


class Account:
    """Without `machines`, instances are only records, with an address on loopback."""

    def __init__(self, machines=None):
        self.machines = machines
        self.image = machines and machines.image
        self.id = str(next(_ACCOUNT_IDS))
        self.access_key, self.secret_key = f"AKIALAB0{self.id}", "lab-secret-key"
        self.url = _serve()
        self.backend = {
            "type": "aws",
            "creds": {
                "type": "access_key",
                "access_key": self.access_key,
                "secret_key": self.secret_key,
            },
            "endpoint_url": self.url,
            "regions": list(REGIONS),
            "catalog": str(CATALOG),
        }
        """For the server's settings."""
        self.has_docker = True
        """Whether the next machines run Docker, which takes 120MB and a second each."""
        self.calls = []
        """The name of each action that was called."""
        self.peak = 0
        """The most instances of ours that were alive at once."""
        self.placement_groups = {}
        self._lock = threading.RLock()
        self._regions, self._launched, self._reservations = {}, {}, []
        self._faults, self._holds, self._hidden = [], {}, set()
        self._hides_launches = False
        self._threads = ThreadPoolExecutor(32)
        self._boots = {}
        _ACCOUNTS[self.access_key] = self

    def fail(self, code="Unavailable", action=None, region=None, message="Lab fault.", times=None):
        """Fail every call, or those of one action or region."""
        left = itertools.repeat(True, times) if times else itertools.repeat(True)

        def applies(call):
            is_named = action in (None, call.action) and region in (None, call.region)
            return is_named and next(left, False)

        self._faults.append((applies, code, message))

    def deny(self, action):
        self.fail("UnauthorizedOperation", action, message="Encoded failure message: lab-encoded")

    def refuse(self, code="InsufficientInstanceCapacity", zone=None, type=None, after=0):
        """Refuse launches, once `after` more have been accepted. A quota: VcpuLimitExceeded."""
        limit = len(self._launched) + after

        def applies(call):
            return (
                call.action == "RunInstances"
                and len(self._launched) >= limit
                and not self._earlier(call)
                and zone in (None, self._zone(call))
                and type in (None, call.params["InstanceType"])
            )

        self._faults.append((applies, code, "The lab has none."))

    def hold_launches(self, accepted=False):
        """Keep RunInstances from answering: before it takes effect, or after."""
        hold = self._holds[accepted] = Hold()
        return hold

    def hide_launches(self):
        """New instances are missing from listings, as they are for a while on EC2."""
        self._hides_launches = True

    def mend(self):
        """Undo `fail`, `deny`, `refuse`, `hold_launches` and `hide_launches`."""
        self._faults, self._hidden, self._hides_launches = [], set(), False
        while self._holds:
            self._holds.popitem()[1].release()

    def reset(self):
        """Mend, and make it a new account."""
        self.mend()
        with self._lock:
            for each in self.alive():
                self._end(each.id)
            boots, self._boots = self._boots, {}
            for region in self._regions.values():
                region.reset()
            self._regions, self._launched, self._reservations = {}, {}, []
            self.calls, self.peak, self.placement_groups, self.has_docker = [], 0, {}, True
        for boot in boots.values():
            boot.result()

    def interrupt(self, instance_id):
        self._end(instance_id, "Server.SpotInstanceTermination")

    def add_stranger(self, region=REGION):
        """Launch someone else's instance, which is only a record, and return its id."""
        tags = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "stranger"}]}]
        answer = self.client(region).run_instances(
            ImageId=CPU_IMAGE,
            InstanceType="m5.large",
            MinCount=1,
            MaxCount=1,
            TagSpecifications=tags,
        )
        return answer["Instances"][0]["InstanceId"]

    def reserve(self, zone, instance_type, **fields):
        """Add a capacity reservation, and return its id."""
        name = f"cr-{len(self._reservations):017x}"
        place = {"AvailabilityZone": zone, "InstanceType": instance_type}
        self._reservations.append({"CapacityReservationId": name, **place, **fields})
        return name

    def instances(self):
        """All that were ever launched, oldest first."""
        with self._lock:
            return [
                Instance(
                    each.id,
                    each.region_name,
                    each.availability_zone,
                    each.instance_type,
                    each.state,
                    "SpotOptions" in request.get("InstanceMarketOptions", {}),
                    {tag["key"]: tag["value"] for tag in each.get_tags()},
                    host,
                    request,
                )
                for each, host, request in self._launched.values()
            ]

    def alive(self):
        return [each for each in self.instances() if each.state != "terminated"]

    def exec(self, instance_id, *command):
        """Run as root on an instance, once it has booted."""
        return self.machines.exec(self._booted(instance_id), *command)

    def client(self, region=REGION):
        return _session().client(
            "ec2",
            region,
            endpoint_url=self.url,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
        )

    def answer(self, call, by_moto):
        self.calls.append(call.action)
        self._pause(call, accepted=False)
        with self._lock:
            if call.region not in REGIONS:
                raise EC2ClientError("AuthFailure", "The region is not enabled.")
            self._open(call.region)
            for applies, code, message in self._faults:
                if applies(call):
                    raise EC2ClientError(code, message)
            # Serialized under the lock, so nothing sees an instance before its address is ours.
            result = getattr(self, f"_{call.action}", lambda _, same: same())(call, by_moto)
            answer = call.serialized(result) if isinstance(result, ActionResult) else result
        self._pause(call, accepted=True)
        return answer

    def _pause(self, call, accepted):
        if call.action == "RunInstances" and (hold := self._holds.get(accepted)):
            hold.stay(call.params)

    def _open(self, name):
        """Give the region images, and its default VPC the way out that a real one has."""
        if name not in self._regions:
            region = self._regions[name] = ec2_backends[self.id][name]
            for ami_id, title, owner, year in _IMAGES:
                region.amis[ami_id] = Ami(
                    region,
                    ami_id,
                    name=title,
                    owner_id=owner,
                    architecture="x86_64",
                    creation_date=datetime(year, 1, 1, tzinfo=UTC),
                    region_name=f"{name}a",
                )
            gateway = region.create_internet_gateway()
            region.attach_internet_gateway(gateway.id, region.default_vpc.id)
            (table,) = region.route_tables.values()
            region.create_route(table.id, "0.0.0.0/0", gateway_id=gateway.id)

    def _zone(self, call):
        nics = call.params.get("NetworkInterfaces")
        return nics and call.ec2_backend.get_subnet(nics[0]["SubnetId"]).availability_zone

    def _earlier(self, call):
        token = call.params.get("ClientToken")
        return next((each for each in self._launched.values() if each[0].client_token == token), ())

    def _RunInstances(self, call, by_moto):
        request = {**call.params, "UserData": call.data.get("UserData", [""])[0]}
        request["UserData"] = base64.b64decode(request["UserData"]).decode()
        if earlier := self._earlier(call):
            if earlier[2] != request:
                raise EC2ClientError("IdempotentParameterMismatch", "The arguments differ.")
            return ActionResult({"Instances": [earlier[0]]})
        group = request.get("Placement", {}).get("GroupName")
        if group and group not in self.placement_groups:
            raise EC2ClientError("InvalidPlacementGroup.Unknown", f"{group} is unknown.")
        result = by_moto()
        (instance,) = result.result.instances
        host = self.machines.next_number() if self.machines and request["UserData"] else None
        self._launched[instance.id] = (instance, host, request)
        self.peak = max(self.peak, sum(each.is_ours for each in self.alive()))
        if self._hides_launches:
            self._hidden.add(instance.id)
        nic = instance.nics[0]
        nic.private_ip_address = self.machines.address(host) if host else _NOWHERE
        nic.public_ip = nic.public_ip and nic.private_ip_address
        if host:
            boot = (host, instance.instance_type, request["UserData"], self.has_docker)
            self._boots[instance.id] = self._threads.submit(self.machines.boot, *boot)
            threading.Thread(target=self._watch, args=(instance, host), daemon=True).start()
        return result

    def _watch(self, instance, host):
        until(lambda: instance.state == "terminated" or self.machines.has_shut_down(host), 86400)
        self._end(instance.id, "Client.InstanceInitiatedShutdown")

    def _booted(self, instance_id):
        """Its number as a host, if it is one."""
        if boot := self._boots.get(instance_id):
            boot.result()
        return self._launched[instance_id][1]

    def _end(self, instance_id, reason="Client.UserInitiatedShutdown"):
        with self._lock:
            instance, host, _ = self._launched.get(instance_id, (None, None, None))
            if instance is None or instance.state == "terminated":
                return
            if host:
                self._boots[instance_id].exception()
                self.machines.destroy(host)
                for disk in instance.block_device_mapping.values():
                    self.machines.unplug(host, disk.volume_id)
            instance.terminate()
            instance.state_reason = StateReason(f"{reason}: by the lab", reason)

    def _TerminateInstances(self, call, by_moto):
        for instance_id in call.params["InstanceIds"]:
            self._end(call.ec2_backend.get_instance(instance_id).id)
        return EmptyResult()

    def _DescribeInstances(self, call, by_moto):
        found = by_moto().result
        shown = [r for r in found["Reservations"] if r.instances[0].id not in self._hidden]
        return ActionResult(found | {"Reservations": shown})

    def _DescribeRegions(self, call, by_moto):
        return ActionResult({"Regions": [{"RegionName": name} for name in REGIONS]})

    def _DescribeCapacityReservations(self, call, by_moto):
        wanted = call.params.get("CapacityReservationIds")
        found = [
            each
            for each in self._reservations
            if each["AvailabilityZone"].startswith(call.region)
            and (not wanted or each["CapacityReservationId"] in wanted)
        ]
        return ActionResult({"CapacityReservations": found})

    def _CreatePlacementGroup(self, call, by_moto):
        name = call.params["GroupName"]
        if name in self.placement_groups:
            raise EC2ClientError("InvalidPlacementGroup.Duplicate", f"{name} exists.")
        self.placement_groups[name] = (call.region, call.params["TagSpecifications"][0]["Tags"])
        return EmptyResult()

    def _DescribePlacementGroups(self, call, by_moto):
        filters = call.params.get("Filters", ())
        wanted = [{"Key": f["Name"].removeprefix("tag:"), "Value": f["Values"][0]} for f in filters]
        found = [
            {"GroupName": name, "Tags": tags}
            for name, (region, tags) in self.placement_groups.items()
            if region == call.region and all(tag in tags for tag in wanted)
        ]
        return ActionResult({"PlacementGroups": found})

    def _DeletePlacementGroup(self, call, by_moto):
        name = call.params["GroupName"]
        if any(each.request.get("Placement") == {"GroupName": name} for each in self.alive()):
            raise EC2ClientError("InvalidPlacementGroup.InUse", f"{name} is in use.")
        del self.placement_groups[name]
        return EmptyResult()

    def _DeleteSecurityGroup(self, call, by_moto):
        nics = (nic for each in self.alive() for nic in each.request.get("NetworkInterfaces", ()))
        if any(call.params["GroupId"] in nic["Groups"] for nic in nics):
            raise EC2ClientError("DependencyViolation", "It has a dependent object.")
        return by_moto()

    def _AttachVolume(self, call, by_moto):
        volume = call.ec2_backend.get_volume(call.params["VolumeId"])
        instance = call.ec2_backend.get_instance(call.params["InstanceId"])
        if volume.attachment:
            raise EC2ClientError("VolumeInUse", f"{volume.id} is attached.")
        if volume.zone.name != instance.availability_zone:
            raise EC2ClientError("InvalidVolume.ZoneMismatch", "They are in different zones.")
        if instance.state != "running":
            raise EC2ClientError("IncorrectState", f"{instance.id} is not running.")
        if call.params["Device"] in instance.block_device_mapping:
            raise EC2ClientError("InvalidParameterValue", "The attachment point is in use.")
        if host := self._booted(instance.id):
            self.machines.plug(host, volume.id)
        return by_moto()

    def _DetachVolume(self, call, by_moto):
        result = by_moto()
        if host := self._booted(call.params["InstanceId"]):
            self.machines.unplug(host, call.params["VolumeId"])
        return result


def _call_action(call):
    call.action = call._get_action()
    method = "".join(f"_{c.lower()}" if c.isupper() else c for c in call.action)[1:]
    try:
        if not (account := _ACCOUNTS.get(call.get_access_key())):
            raise EC2ClientError("AuthFailure", f"{call.get_access_key()} is not known.")
        answer = account.answer(call, lambda: getattr(call, method)())
    except EC2ClientError as error:
        answer = (_STATUSES.get(error.code, 400), *call.serialized(ActionResult(error))[1:])
    status, headers, body = (200, {}, answer) if isinstance(answer, str) else answer
    return status, {key: str(value) for key, value in headers.items() if key != "status"}, body


def _account_id(call):
    account = _ACCOUNTS.get(call.get_access_key())
    return account.id if account else "0" * 12


_session = functools.cache(boto3.Session)


@functools.cache
def _serve():
    """The server lasts as long as the process, which from now on has no credentials of its own."""
    for name in [name for name in os.environ if name.startswith("AWS_") and "_LAB_" not in name]:
        del os.environ[name]
    os.environ.update(OFFLINE, MOTO_EC2_LOAD_DEFAULT_AMIS="false")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # moto makes up addresses that are really Amazon's.
    elastic_network_interfaces.random_public_ip = lambda: _NOWHERE
    EC2Response.call_action, EC2Response.get_current_account = _call_action, _account_id
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return "http://{}:{}".format(*server.get_host_and_port())
