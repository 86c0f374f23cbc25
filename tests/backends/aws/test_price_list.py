"""Every download here is from loopback."""

import asyncio
import io
import os
import time
import zipfile
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from moorage.backends.aws.catalog import screen
from moorage.backends.price_list import PriceList
from moorage.backends.provider import CloudRefusal
from moorage.model.cloud import CloudOffer, MachineSize
from moorage.model.hardware import GIB, GpuModel

HEADER = "instance_name,location,price,cpu,memory,gpu_count,gpu_name,gpu_memory,spot,flags\n"
SMALL = "m5.large,us-east-1,0.096,2,8.0,0,,,False,\n"
SMALL_OFFER = CloudOffer("us-east-1", "m5.large", MachineSize("x86", 2, 8 * GIB), False, 96_000)


def zipped(text):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("aws.csv", text)
    return archive.getvalue()


def prices(source, cache, **options):
    return PriceList("aws", source, cache, partial(screen, ["i3.large"]), **options)


@pytest.fixture
async def mirror():
    async def answer(request):
        server.paths.append(request.path)
        if server.reply is None:
            await asyncio.Event().wait()
        if isinstance(server.reply, int):
            return web.Response(status=server.reply)
        return web.Response(body=b"7\n" if request.path.endswith("version") else server.reply)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        server.paths, server.reply = [], zipped(HEADER + SMALL)
        server.source = f"http://user:hunter2@127.0.0.1:{server.port}/v3"
        yield server


async def test_one_download_serves_later_servers_too(mirror, tmp_path):
    for _ in range(2):
        found = await prices(mirror.source, tmp_path).read()
        assert (found.offers, found.limitation) == ((SMALL_OFFER,), None)
    assert mirror.paths == ["/v3/aws/version", "/v3/aws/7/catalog.zip"]


FAULTS = {
    "an error": (503, "HTTP 503"),
    "silence": (None, "no answer in time"),
    "a captive portal": (b"<html>", "File is not a zip file"),
    "an empty catalog": (zipped(HEADER), "it lists no supported machine"),
}


@pytest.mark.parametrize(("reply", "cause"), FAULTS.values(), ids=list(FAULTS))
async def test_a_failed_download_leaves_old_prices_or_none(mirror, tmp_path, reply, cause):
    mirror.reply = reply
    price_list = prices(mirror.source, tmp_path, patience_seconds=0.02 if reply is None else 60)
    with pytest.raises(CloudRefusal) as refusal:
        await price_list.read()
    assert str(refusal.value) == (
        f"There are no prices for aws: the download failed ({cause})."
        ' Check the server\'s network, or set "catalog" to a mirror or a file.'
    )

    then = int(time.time()) - 3 * 86400
    (tmp_path / "aws.csv").write_text(HEADER + SMALL)
    os.utime(tmp_path / "aws.csv", (then, then))
    found = await price_list.read()
    assert (found.offers, found.priced_at.timestamp()) == ((SMALL_OFFER,), then)
    assert found.limitation == f"The prices are 3 days old, because the download failed ({cause})."


async def test_a_local_catalog_is_read_again_when_it_changes(tmp_path):
    price_list, file = prices(tmp_path, tmp_path / "cache"), tmp_path / "aws.csv"
    with pytest.raises(CloudRefusal, match=r"could not be read \(No such file or directory\)"):
        await price_list.read()
    seen = []
    for when, rows in enumerate([SMALL, SMALL, SMALL + SMALL.replace("us-east", "eu-west")]):
        file.write_text(HEADER + rows)
        os.utime(file, (when, when))
        seen.append((await price_list.read()).offers)
    assert seen[1] is seen[0]
    assert seen[2][0].size is seen[2][1].size


def gpus(name, gb, count=1):
    return (GpuModel("nvidia", name, gb * GIB),) * count


ROWS = {
    "a card by its marketed size": ("g5.xlarge,r,1,4,16,1,A10G,22.35,False,", gpus("A10G", 24)),
    "several cards": ("p4de.24xlarge,r,27,96,1152,8,A100,80,True,", gpus("A100", 80, 8)),
    "a name with a hyphen": ("p6-b200.48xlarge,r,1,8,16,8,B200,179,False,", gpus("B200", 180, 8)),
    "Graviton, which is listed as x86": ("c7gn.large,r,1,2,4,0,,,False,", "arm"),
    "an experimental type": ("i3.large,r,1,2,15.25,0,,,False,", "x86"),
    "another family": ("i3.xlarge,r,1,4,30.5,0,,,False,", None),
    "metal": ("m7i.metal-24xl,r,1,96,384,0,,,False,", None),
    "a Mac": ("mac2.metal,r,1,8,16,0,,,False,", None),
    "too small for Docker": ("t3.micro,r,1,2,1,0,,,False,", None),
    "too old for the driver": ("p3.2xlarge,r,3,8,61,1,V100,16,False,", None),
    "no price": ("c5.large,r,0,2,4,0,,,False,", None),
    "a flag": ("c5.large,r,1,2,4,0,,,False,new-thing", None),
    "a broken row": ("c5.large,r,cheap", None),
}


@pytest.mark.parametrize(("row", "expected"), ROWS.values(), ids=list(ROWS))
async def test_a_row(tmp_path, row, expected):
    (tmp_path / "list.csv").write_text(f"{HEADER}{SMALL}{row}\n")
    _, *others = (await prices(tmp_path / "list.csv", tmp_path).read()).offers
    assert [o.size.gpus or o.size.arch for o in others] == ([expected] if expected else [])
