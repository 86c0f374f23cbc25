"""Security groups and placement groups, made when a launch first needs them."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from moorage.backends.aws.api import GROUP, Ec2, Json, tags_of, wait_for
from moorage.backends.aws.errors import Ec2Error

_SSH = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


async def security_group(ec2: Ec2, region: str, vpc_id: str, group: str | None) -> str:
    """Return its id. It admits SSH, and with a `group` also all that comes from its members."""
    name = _name(ec2, group)
    filters = {**ec2.ours, "vpc-id": vpc_id, "group-name": name}

    async def look() -> list[Json]:
        return await ec2.find(region, "DescribeSecurityGroups", filters)

    if not (found := await look()):
        with _ignoring("InvalidGroup.Duplicate"):
            await ec2.call(
                region,
                "CreateSecurityGroup",
                GroupName=name,
                Description="Machines launched by Moorage",
                VpcId=vpc_id,
                TagSpecifications=ec2.tagging(["security-group"], {GROUP: group} if group else {}),
            )
        found = await wait_for(look, f"The security group {name} is not listed")
    group_id = str(found[0]["GroupId"])
    # Rules that an admin has narrowed are left alone.
    if not found[0].get("IpPermissions"):
        peers = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
        with _ignoring("InvalidPermission.Duplicate"):
            await ec2.call(
                region,
                "AuthorizeSecurityGroupIngress",
                GroupId=group_id,
                IpPermissions=[_SSH, peers] if group else [_SSH],
            )
    return group_id


async def placement_group(
    ec2: Ec2, region: str, zone: str, instance_type: str, group: str
) -> str | None:
    """Return its name, unless the type can't be in one."""
    types = await ec2.find(region, "DescribeInstanceTypes", {}, InstanceTypes=[instance_type])
    strategies = [each.get("PlacementGroupInfo", {}).get("SupportedStrategies") for each in types]
    if not any("cluster" in (each or ()) for each in strategies):
        return None
    name = f"{_name(ec2, group)}-{zone}"
    with _ignoring("InvalidPlacementGroup.Duplicate"):
        await ec2.call(
            region,
            "CreatePlacementGroup",
            GroupName=name,
            Strategy="cluster",
            TagSpecifications=ec2.tagging(["placement-group"], {GROUP: group}),
        )
    return name


async def delete_unused(ec2: Ec2, region: str, in_use: Collection[str]) -> None:
    def is_unused(resource: Json) -> bool:
        group = tags_of(resource).get(GROUP)
        return group is not None and group not in in_use

    for each in filter(is_unused, await ec2.find(region, "DescribePlacementGroups", ec2.ours)):
        with _ignoring("InvalidPlacementGroup.InUse", "InvalidPlacementGroup.Unknown"):
            await ec2.call(region, "DeletePlacementGroup", GroupName=each["GroupName"])
    for each in filter(is_unused, await ec2.find(region, "DescribeSecurityGroups", ec2.ours)):
        with _ignoring("DependencyViolation", "InvalidGroup.InUse", "InvalidGroup.NotFound"):
            await ec2.call(region, "DeleteSecurityGroup", GroupId=each["GroupId"])


def _name(ec2: Ec2, group: str | None) -> str:
    suffix = f"-{hashlib.sha256(group.encode()).hexdigest()[:16]}" if group else ""
    return f"moorage-{ec2.installation_id}{suffix}"


@contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except Ec2Error as error:
        if error.code not in codes:
            raise
