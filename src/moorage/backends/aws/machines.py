"""Launching, listing and terminating instances."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable, Collection, Hashable
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar, cast

from moorage.backends.aws import groups, images
from moorage.backends.aws.api import TOKEN, USER, Ec2, Json, tags_of, wait_for
from moorage.backends.aws.errors import Ec2Error
from moorage.backends.aws.network import usable_subnets
from moorage.backends.first_boot import first_boot_script
from moorage.backends.provider import CloudFault, CloudRefusal, Machine, MachineOrder, Phase, Scope
from moorage.model.hardware import GIB

T = TypeVar("T")

_PHASES = {"pending": Phase.ALIVE, "running": Phase.ALIVE, "terminated": Phase.GONE}
_INTERRUPTIONS = {"Server.SpotInstanceTermination", "Server.SpotInstanceShutdown"}
_ALREADY_LAUNCHED = {"IdempotentParameterMismatch", "IdempotentInstanceTerminated"}
_GROUP_NOT_SEEN = {"InvalidGroup.NotFound", "InvalidPlacementGroup.Unknown"}
_SPOT = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
_REMEMBERED_SECONDS = 60
_LISTING_LAG_SECONDS = 300


@dataclass(slots=True)
class _Lookup:
    expires_at: float
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_answered: bool = False
    answer: object = None


class Machines:
    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._lookups: dict[Hashable, _Lookup] = {}
        self._launched_at: dict[str, float] = {}

    async def launch(self, order: MachineOrder) -> Machine:
        region = order.offer.region

        async def earlier() -> list[Machine]:
            return await self.find(region, {f"tag:{TOKEN}": order.token})

        async def run() -> list[Machine] | None:
            try:
                answer = await self._ec2.call(region, "RunInstances", **await self._request(order))
            except Ec2Error as error:
                if error.code in _ALREADY_LAUNCHED:
                    return await wait_for(earlier, f"The machine of {order.name} is not listed")
                if error.code not in _GROUP_NOT_SEEN:
                    raise
                self._lookups.clear()
                return None
            instance = answer["Instances"][0]
            user = images.image_for(self._ec2.settings, order.offer.size).user
            return [self._machine(instance, {TOKEN: order.token, USER: user})]

        # Looking first finds a machine that was ordered in another zone, where EC2 would not.
        found = await earlier() or await wait_for(run, f"EC2 has not accepted {order.name}")
        now = monotonic()
        recent = {i: at for i, at in self._launched_at.items() if now - at < _LISTING_LAG_SECONDS}
        self._launched_at = recent | {found[0].id: now}
        return found[0]

    async def find(self, region: str, filters: dict[str, str]) -> list[Machine]:
        found = await self._ec2.find(region, "DescribeInstances", self._ec2.ours | filters)
        return [
            self._machine(each, tags_of(each)) for batch in found for each in batch["Instances"]
        ]

    async def terminate(self, region: str, machine_id: str) -> None:
        if found := await self.find(region, {"instance-id": machine_id}):
            if found[0].phase is not Phase.GONE:
                await self._ec2.call(region, "TerminateInstances", InstanceIds=[machine_id])
        elif monotonic() - self._launched_at.get(machine_id, -math.inf) < _LISTING_LAG_SECONDS:
            raise CloudFault(f"EC2 does not list {machine_id} yet.")

    async def tidy(self, region: str, groups_in_use: Collection[str]) -> None:
        try:
            await groups.delete_unused(self._ec2, region, groups_in_use)
        finally:
            self._lookups.clear()

    async def _request(self, order: MachineOrder) -> Json:
        ec2, settings, offer = self._ec2, self._ec2.settings, order.offer
        subnet = (await self._once(usable_subnets, offer.region)).get(order.zone)
        if subnet is None:
            raise CloudRefusal(f"The VPC has no usable subnet in {order.zone}.", Scope.ZONE)
        image = images.image_for(settings, offer.size)
        ami = await self._once(images.newest, offer.region, image, offer.size.arch)
        security_group = await self._once(
            groups.security_group, offer.region, subnet["VpcId"], order.group
        )
        # EC2 may hold a refused request against its token, so each offer and zone gets its own.
        identity = (
            ec2.installation_id,
            order.token,
            order.zone,
            offer.instance_type,
            offer.is_spot,
        )
        tagged = ["instance", "volume", "network-interface"]
        tagged += ["spot-instances-request"] if offer.is_spot else []
        own_tags = {"Name": order.name, TOKEN: order.token, USER: image.user}
        request: Json = {
            "ClientToken": hashlib.sha256(repr(identity).encode()).hexdigest(),
            "MinCount": 1,
            "MaxCount": 1,
            "InstanceType": offer.instance_type,
            "ImageId": ami["ImageId"],
            "BlockDeviceMappings": [_root_disk(ami, order.disk_bytes)],
            "NetworkInterfaces": [
                {
                    "DeviceIndex": 0,
                    "SubnetId": subnet["SubnetId"],
                    "Groups": [security_group],
                    "AssociatePublicIpAddress": settings.public_ips,
                    "DeleteOnTermination": True,
                }
            ],
            "UserData": first_boot_script(order, image.user),
            "InstanceInitiatedShutdownBehavior": "terminate",
            # The second hop lets containers on a bridge use the profile.
            "MetadataOptions": {
                "HttpTokens": "required",
                "HttpPutResponseHopLimit": 2 if settings.iam_instance_profile else 1,
            },
            "TagSpecifications": ec2.tagging(tagged, own_tags, order.tags),
        }
        if profile := settings.iam_instance_profile:
            request["IamInstanceProfile"] = {"Arn" if profile[:4] == "arn:" else "Name": profile}
        if offer.is_spot:
            request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": _SPOT}
        if order.reservation:
            request |= await self._once(_reserved, offer.region, order.reservation)
        elif order.group:
            place = (offer.region, order.zone, offer.instance_type, order.group)
            if name := await self._once(groups.placement_group, *place):
                request["Placement"] = {"GroupName": name}
        return request

    async def _once(self, look_up: Callable[..., Awaitable[T]], *arguments: Hashable) -> T:
        """Launches that go out together share one answer, so they don't race to create things."""
        now = monotonic()
        self._lookups = {key: each for key, each in self._lookups.items() if each.expires_at > now}
        lookup = self._lookups.setdefault((look_up, *arguments), _Lookup(now + _REMEMBERED_SECONDS))
        async with lookup.lock:
            if not lookup.is_answered:
                lookup.answer, lookup.is_answered = await look_up(self._ec2, *arguments), True
        return cast(T, lookup.answer)

    def _machine(self, instance: Json, tags: dict[str, str]) -> Machine:
        phase = _PHASES.get(instance["State"]["Name"], Phase.ENDING)
        why = instance.get("StateReason", {}) if phase is not Phase.ALIVE else {}
        private = instance.get("PrivateIpAddress")
        return Machine(
            token=tags.get(TOKEN, ""),
            id=instance["InstanceId"],
            phase=phase,
            user=tags.get(USER, ""),
            address=instance.get("PublicIpAddress") if self._ec2.settings.public_ips else private,
            private_address=private,
            was_interrupted=why.get("Code") in _INTERRUPTIONS,
            reason=why.get("Message") or None,
        )


def _root_disk(ami: Json, size_bytes: int) -> Json:
    device = ami["RootDeviceName"]
    sizes_gib = [math.ceil(size_bytes / GIB)] + [
        each.get("Ebs", {}).get("VolumeSize", 0)
        for each in ami["BlockDeviceMappings"]
        if each["DeviceName"] == device
    ]
    disk = {"VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    return {"DeviceName": device, "Ebs": {"VolumeSize": max(sizes_gib), **disk}}


async def _reserved(ec2: Ec2, region: str, reservation_id: str) -> Json:
    """The part of a request that uses the reservation, which decides where its machines stand."""
    target = {"CapacityReservationTarget": {"CapacityReservationId": reservation_id}}
    part: Json = {"CapacityReservationSpecification": target}
    for each in await ec2.find(
        region, "DescribeCapacityReservations", {}, CapacityReservationIds=[reservation_id]
    ):
        if each.get("ReservationType") == "capacity-block":
            part["InstanceMarketOptions"] = {"MarketType": "capacity-block"}
        if arn := each.get("PlacementGroupArn"):
            part["Placement"] = {"GroupName": arn.partition("placement-group/")[2]}
    return part
