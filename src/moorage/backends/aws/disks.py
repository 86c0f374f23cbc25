"""EBS volumes."""

import asyncio
import math
from string import ascii_lowercase
from weakref import WeakValueDictionary

from moorage.backends.aws.api import TOKEN, Ec2, Json, wait_for
from moorage.backends.aws.network import usable_subnets
from moorage.backends.provider import CloudDisk, CloudFault, CloudRefusal, DiskOrder
from moorage.model.hardware import GIB

# The earlier letters may be an instance store's.
_LETTERS = ascii_lowercase[ascii_lowercase.index("f") :]
_GOING = ("deleting", "deleted")


class Disks:
    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._attaching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def provide(self, order: DiskOrder) -> CloudDisk:
        if order.adopted_id:
            volume = await self._volume(order.region, order.adopted_id)
            if order.zone not in (None, zone := volume["AvailabilityZone"]):
                raise CloudRefusal(f"{order.adopted_id} is in {zone}, not in {order.zone}.")
        else:
            earlier = await self._made_by(order.region, order.token)
            volume = earlier[0] if earlier else await self._create(order)
        disk = CloudDisk(volume["VolumeId"], volume["AvailabilityZone"], volume["Size"] * GIB)

        async def is_ready() -> bool:
            states = [each["State"] for each in await self._find(order.region, disk.id)]
            if states == ["error"]:
                raise CloudRefusal(f"AWS reports that {disk.id} has failed.")
            return states in (["available"], ["in-use"])

        await wait_for(is_ready, f"{disk.id} is not ready")
        return disk

    async def attach(self, region: str, disk_id: str, machine_id: str) -> tuple[str, ...]:
        async def device() -> str | None:
            link = (await self._links(region, disk_id)).get(machine_id, {})
            return link["Device"] if link.get("State") == "attached" else None

        # Two disks that come at once must not pick the same name.
        async with self._attaching.setdefault(machine_id, asyncio.Lock()):
            volume = await self._volume(region, disk_id)
            links = _links_of([volume])
            if any(link["State"] == "detaching" for link in links.values()):
                raise CloudFault(f"{disk_id} is still being detached.")
            if others := sorted(links.keys() - {machine_id}):
                raise CloudRefusal(f"{disk_id} is attached to {others[0]}. Detach it there first.")
            if not links:
                await self._ec2.call(
                    region,
                    "AttachVolume",
                    VolumeId=disk_id,
                    InstanceId=machine_id,
                    Device=await self._free_device(region, machine_id),
                )
            letter = (await wait_for(device, f"{disk_id} is not attached"))[-1]
        serial = disk_id.replace("-", "")
        by_id = f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{serial}"
        return by_id, f"/dev/xvd{letter}", f"/dev/sd{letter}"

    async def detach(self, region: str, disk_id: str, machine_id: str) -> None:
        async def is_detached() -> bool:
            return machine_id not in await self._links(region, disk_id)

        if link := (await self._links(region, disk_id)).get(machine_id):
            if link["State"] != "detaching":
                await self._ec2.call(
                    region, "DetachVolume", VolumeId=disk_id, InstanceId=machine_id
                )
            await wait_for(is_detached, f"{disk_id} is still attached to {machine_id}")

    async def delete(self, region: str, token: str) -> None:
        for volume in await self._made_by(region, token):
            await self._ec2.call(region, "DeleteVolume", VolumeId=volume["VolumeId"])

    async def _create(self, order: DiskOrder) -> Json:
        return await self._ec2.call(
            order.region,
            "CreateVolume",
            ClientToken=order.token,
            AvailabilityZone=order.zone or min(await usable_subnets(self._ec2, order.region)),
            Size=math.ceil((order.size_bytes or 0) / GIB),
            VolumeType="gp3",
            Encrypted=True,
            TagSpecifications=self._ec2.tagging(
                ["volume"], {"Name": order.name, TOKEN: order.token}, order.tags
            ),
        )

    async def _free_device(self, region: str, machine_id: str) -> str:
        found = await self._ec2.find(region, "DescribeInstances", {"instance-id": machine_id})
        taken = {
            mapping["DeviceName"][-1]
            for batch in found
            for instance in batch["Instances"]
            for mapping in instance.get("BlockDeviceMappings", ())
        }
        for letter in _LETTERS:
            if letter not in taken:
                return f"/dev/sd{letter}"
        raise CloudRefusal(f"{machine_id} already has {len(_LETTERS)} volumes.")

    async def _made_by(self, region: str, token: str) -> list[Json]:
        filters = self._ec2.ours | {f"tag:{TOKEN}": token}
        found = await self._ec2.find(region, "DescribeVolumes", filters)
        return [volume for volume in found if volume["State"] not in _GOING]

    async def _find(self, region: str, disk_id: str) -> list[Json]:
        found = await self._ec2.find(region, "DescribeVolumes", {"volume-id": disk_id})
        # A filter takes wildcards, and the id may come from a user.
        return [v for v in found if v["VolumeId"] == disk_id and v["State"] not in _GOING]

    async def _volume(self, region: str, disk_id: str) -> Json:
        if found := await self._find(region, disk_id):
            return found[0]
        raise CloudRefusal(f"{region} has no volume {disk_id}. Check the id and the region.")

    async def _links(self, region: str, disk_id: str) -> dict[str, Json]:
        return _links_of(await self._find(region, disk_id))


def _links_of(volumes: list[Json]) -> dict[str, Json]:
    links = (link for volume in volumes for link in volume.get("Attachments", ()))
    return {
        link.get("InstanceId", "a service"): link for link in links if link["State"] != "detached"
    }
