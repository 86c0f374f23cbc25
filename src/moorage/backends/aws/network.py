"""The subnets that a region's machines go in."""

import re

from moorage.backends.aws.api import Ec2, Json
from moorage.backends.provider import CloudRefusal, Scope


async def usable_subnets(ec2: Ec2, region: str) -> dict[str, Json]:
    """By zone, the emptiest one that has the way out that the settings ask for."""
    vpc_id, is_public = await _vpc(ec2, region), ec2.settings.public_ips
    subnets = await ec2.find(region, "DescribeSubnets", {"vpc-id": vpc_id})
    tables = await ec2.find(region, "DescribeRouteTables", {"vpc-id": vpc_id})
    ways_out = {
        "main" if link.get("Main") else link.get("SubnetId"): _way_out(table)
        for table in tables
        for link in table.get("Associations", ())
    }
    wanted = "public" if is_public else "private"
    usable = {
        subnet["AvailabilityZone"]: subnet
        for subnet in sorted(subnets, key=lambda s: (s["AvailableIpAddressCount"], s["SubnetId"]))
        if ways_out.get(subnet["SubnetId"], ways_out.get("main")) == wanted
        # Local zones and outposts have other prices.
        and re.fullmatch(f"{region}[a-z]", subnet["AvailabilityZone"])
        and not (subnet.get("OutpostArn") or subnet.get("Ipv6Native"))
    }
    if not usable:
        gateway = "an internet gateway" if is_public else "a NAT or transit gateway"
        raise CloudRefusal(
            f"In {region}, {vpc_id} has no subnet with a default route to {gateway}."
            ' Add one, or change "public_ips".',
            Scope.OFFER,
        )
    return dict(sorted(usable.items()))


def _way_out(table: Json) -> str | None:
    for route in table.get("Routes", ()):
        if route.get("DestinationCidrBlock") == "0.0.0.0/0" and route.get("State") != "blackhole":
            return "public" if route.get("GatewayId", "").startswith("igw-") else "private"
    return None


async def _vpc(ec2: Ec2, region: str) -> str:
    settings = ec2.settings
    if region in settings.vpc_ids:
        what, filters = f"VPC {settings.vpc_ids[region]}", {"vpc-id": settings.vpc_ids[region]}
    elif settings.vpc_name:
        what, filters = f'VPC named "{settings.vpc_name}"', {"tag:Name": settings.vpc_name}
    elif settings.default_vpcs:
        what, filters = "default VPC", {"is-default": "true"}
    else:
        raise CloudRefusal(
            f'{region} is not in "vpc_ids", and "default_vpcs" is false. Add it there.', Scope.OFFER
        )
    vpcs = await ec2.find(region, "DescribeVpcs", filters)
    if len(vpcs) != 1:
        raise CloudRefusal(
            f"{region} has {'more than one' if vpcs else 'no'} {what}."
            ' Name one in "vpc_ids", or leave the region out of "regions".',
            Scope.OFFER,
        )
    return str(vpcs[0]["VpcId"])
