"""The provider against moto, with instances that are only records."""

import asyncio
from dataclasses import replace

import pytest

from moorage.backends.provider import CloudFault, CloudRefusal, Phase, Scope
from moorage.model.cloud import Reservation
from moorage.model.hardware import GIB
from tests.backends.aws.orders import disk_beside, new_key, order_from, provider_on
from tests.support.shell import until

pytestmark = pytest.mark.aws  # They need no root, but are too slow for the quick tests.

REGION = "us-east-1"


@pytest.fixture
def provider(ec2, tmp_path):
    return provider_on(ec2, tmp_path, regions=[REGION])


@pytest.fixture
async def catalog(provider):
    return await provider.catalog()


def our_security_groups(ec2):
    found = ec2.client().describe_security_groups()["SecurityGroups"]
    return [each for each in found if each["GroupName"] != "default"]


def sources(security_group):
    return {
        (rule.get("FromPort"), source.get("CidrIp") or source["GroupId"])
        for rule in security_group["IpPermissions"]
        for source in rule["IpRanges"] + rule["UserIdGroupPairs"]
    }


async def test_the_catalog_has_the_enabled_regions_and_says_what_is_missing(ec2, tmp_path):
    provider = provider_on(ec2, tmp_path, regions=None, experimental_instance_types=["x9.large"])
    reservation = ec2.reserve("eu-west-1b", "p5.48xlarge")
    catalog = await provider.catalog()
    assert catalog.zones["eu-west-1"] == ("eu-west-1a", "eu-west-1b", "eu-west-1c")
    assert catalog.reservations == {reservation: Reservation("eu-west-1b", "p5.48xlarge")}
    assert catalog.limitation == "The catalog has no price for x9.large."

    ec2.fail("OptInRequired", region="eu-west-1")
    ec2.deny("DescribeCapacityReservations")
    catalog = await provider.catalog()
    assert {offer.region for offer in catalog.offers} == set(catalog.zones) == {REGION}
    assert catalog.limitation.startswith(
        "No offers from eu-west-1: AWS refused DescribeVpcs in eu-west-1"
        " (OptInRequired: Lab fault). No reservations from us-east-1: The AWS credentials lack the"
        " permission ec2:DescribeCapacityReservations in us-east-1."
    )


UNUSABLE = {
    "an unknown region": ({"regions": ["us-eastt-1"]}, '"us-eastt-1". Did you mean "us-east-1"?'),
    "a wrong key": (
        {"creds": {"type": "access_key", "access_key": "AKIA" + "0" * 16, "secret_key": "b"}},
        "AWS rejected the credentials in us-east-1 (AuthFailure). Check",
    ),
    "an unknown VPC": ({"vpc_name": "ml"}, 'us-east-1 has no VPC named "ml"'),
    "no private subnet": ({"public_ips": False}, "no subnet with a default route to a NAT"),
}


@pytest.mark.parametrize(("settings", "words"), UNUSABLE.values(), ids=list(UNUSABLE))
async def test_an_unusable_account(ec2, tmp_path, settings, words):
    with pytest.raises(CloudRefusal) as refusal:
        await provider_on(ec2, tmp_path, **{"regions": [REGION]} | settings).catalog()
    assert words in str(refusal.value)
    assert "AKIA" not in str(refusal.value)


async def test_what_a_launch_asks_for(ec2, tmp_path):
    from tests.lab.aws_moto import CPU_IMAGE, GPU_IMAGE

    provider = provider_on(ec2, tmp_path, regions=[REGION], tags={"team": "ml", "Name": "theirs"})
    catalog = await provider.catalog()
    tags = {"team": "mine", "run": "a", "moorage:installation": "forged"}
    order = order_from(catalog, zone="us-east-1c", disk_bytes=GIB, tags=tags)
    await provider.launch(order)
    await provider.launch(order_from(catalog, "g4dn.xlarge", is_spot=True))

    cpu, gpu = ec2.instances()
    assert cpu.tags == {
        "Name": "gpu-0",
        "team": "ml",
        "run": "a",
        "moorage:installation": "ours",
        "moorage:token": order.token,
        "moorage:user": "ubuntu",
    }
    assert [
        (each.zone, each.is_spot, each.request["ImageId"], disk["Ebs"]["VolumeSize"])
        for each in (cpu, gpu)
        for disk in each.request["BlockDeviceMappings"]
    ] == [("us-east-1c", False, CPU_IMAGE, 15), ("us-east-1a", True, GPU_IMAGE, 100)]
    assert cpu.request["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert cpu.request["MetadataOptions"]["HttpTokens"] == "required"
    assert [sources(each) for each in our_security_groups(ec2)] == [{(22, "0.0.0.0/0")}]

    ec2.client().stop_instances(InstanceIds=[cpu.id])
    ec2.interrupt(gpu.id)
    found = [(each.phase, each.was_interrupted) for each in await provider.list_machines(REGION)]
    assert found == [(Phase.ENDING, False), (Phase.GONE, True)]


async def test_a_private_network_with_an_image_and_a_profile(ec2, tmp_path):
    from moto.iam.models import iam_backends

    iam_backends[ec2.id]["aws"].create_instance_profile("jobs", "/", [])
    client, name = ec2.client(), [{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": "ml"}]}]
    vpc = client.create_vpc(CidrBlock="10.0.0.0/16", TagSpecifications=name)["Vpc"]["VpcId"]
    shut_in, routed = (
        client.create_subnet(VpcId=vpc, CidrBlock=block, AvailabilityZone=zone)["Subnet"][
            "SubnetId"
        ]
        for block, zone in (("10.0.1.0/24", "us-east-1a"), ("10.0.2.0/24", "us-east-1b"))
    )
    nat = client.create_nat_gateway(SubnetId=shut_in)["NatGateway"]["NatGatewayId"]
    table = client.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    client.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", NatGatewayId=nat)
    client.associate_route_table(RouteTableId=table, SubnetId=routed)

    provider = provider_on(
        ec2,
        tmp_path,
        regions=None,
        vpc_ids={REGION: vpc},
        default_vpcs=False,
        public_ips=False,
        iam_instance_profile="jobs",
        os_images={"cpu": {"name": "our-own-*", "user": "admin"}},
    )
    catalog = await provider.catalog()
    assert (catalog.zones, catalog.limitation) == ({REGION: ("us-east-1b",)}, None)
    await provider.launch(order_from(catalog))
    (machine,), (instance,) = await provider.list_machines(REGION), ec2.instances()
    assert (machine.user, machine.address) == ("admin", machine.private_address)
    (nic,) = instance.request["NetworkInterfaces"]
    assert (nic["SubnetId"], nic["AssociatePublicIpAddress"]) == (routed, False)
    assert instance.request["IamInstanceProfile"] == {"Name": "jobs"}


async def test_five_launches_go_out_together_and_share_their_groups(ec2, provider, catalog):
    hold = ec2.hold_launches()
    orders = [order_from(catalog, "p5.48xlarge", group="gang") for _ in range(5)]
    launches = asyncio.gather(*map(provider.launch, orders))
    await asyncio.to_thread(hold.wait_for, 5)
    hold.release()
    machines = await launches
    machines.append(await provider.launch(order_from(catalog, "t3.small", group="gang")))

    assert [call for call in ec2.calls if call.startswith(("Create", "Authorize"))] == [
        "CreateSecurityGroup",
        "AuthorizeSecurityGroupIngress",
        "CreatePlacementGroup",
    ]
    (name,), (group,) = ec2.placement_groups, our_security_groups(ec2)
    places = [each.request.get("Placement") for each in ec2.instances()]
    assert places == [{"GroupName": name}] * 5 + [None]
    assert {source for _, source in sources(group)} == {"0.0.0.0/0", group["GroupId"]}

    await provider.tidy(REGION, ())
    for machine in machines:
        await provider.terminate(REGION, machine.id)
    await provider.tidy(REGION, ["gang"])
    assert (list(ec2.placement_groups), our_security_groups(ec2)) == ([name], [group])
    await provider.tidy(REGION, ())
    assert (ec2.placement_groups, our_security_groups(ec2)) == ({}, [])


async def test_a_reservation_decides_the_market_and_the_place(ec2, provider, catalog):
    ec2.placement_groups["theirs"] = (REGION, [])
    arn = "arn:aws:ec2:us-east-1:1:placement-group/theirs"
    block = ec2.reserve(
        "us-east-1a", "p5.48xlarge", ReservationType="capacity-block", PlacementGroupArn=arn
    )
    await provider.launch(order_from(catalog, "p5.48xlarge", reservation=block, group="gang"))
    request = ec2.instances()[0].request
    assert block in str(request["CapacityReservationSpecification"])
    assert request["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    assert request["Placement"] == {"GroupName": "theirs"}


async def test_a_machine_that_is_not_listed_yet(ec2, provider, catalog):
    ec2.hide_launches()
    machine = await provider.launch(order := order_from(catalog))
    assert await provider.launch(order) == machine
    with pytest.raises(CloudFault, match="does not list"):
        await provider.terminate(REGION, machine.id)

    respelt = asyncio.create_task(provider.launch(replace(order, host_key=new_key())))
    await asyncio.to_thread(until, lambda: ec2.calls.count("RunInstances") == 3)
    ec2.mend()
    assert await respelt == machine
    assert await provider.launch(replace(order, zone="us-east-1b")) == machine
    assert len(ec2.instances()) == 1


async def test_refusals_are_asked_once_and_passing_faults_again(ec2, provider, catalog):
    order = order_from(catalog)
    ec2.refuse(zone=order.zone)
    with pytest.raises(CloudRefusal) as refusal:
        await provider.launch(order)
    assert (refusal.value.scope, ec2.calls.count("RunInstances")) == (Scope.ZONE, 1)

    ec2.fail("RequestLimitExceeded", "RunInstances", times=1)
    ec2.fail("InvalidGroup.NotFound", "RunInstances", times=1)
    machine = await provider.launch(replace(order, zone="us-east-1b"))
    ec2.deny("TerminateInstances")
    with pytest.raises(CloudRefusal) as refusal:
        await provider.terminate(REGION, machine.id)
    assert str(refusal.value) == (
        "The AWS credentials lack the permission ec2:TerminateInstances in us-east-1."
        " Grant it: deploy/aws/policy.json has all that is needed."
    )


async def test_disks_are_encrypted_and_get_names_of_their_own(ec2, provider, catalog):
    machine = await provider.launch(order := order_from(catalog))
    disks = [await provider.provide_disk(disk_beside(order, zone=None)) for _ in range(2)]
    paths = await asyncio.gather(*(provider.attach_disk(REGION, d.id, machine.id) for d in disks))
    assert paths == [
        (
            f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol{d.id[4:]}",
            xvd,
            xvd.replace("xv", "s"),
        )
        for d, xvd in zip(disks, ("/dev/xvdf", "/dev/xvdg"), strict=True)
    ]
    (volume,) = ec2.client().describe_volumes(VolumeIds=[disks[0].id])["Volumes"]
    assert (volume["VolumeType"], volume["Encrypted"]) == ("gp3", True)
    for changes, words in (
        ({"zone": "us-east-1b"}, "is in us-east-1a"),
        ({"adopted_id": "*"}, "no"),
    ):
        with pytest.raises(CloudRefusal, match=words):
            await provider.provide_disk(disk_beside(order, **{"adopted_id": disks[0].id} | changes))
