"""What every real executor promises a service: its port to itself, and streams to it.

They run on uvloop, as the server does. Pods and containers are slow to start, so a test asks one
replica several things.
"""

import asyncio
import contextlib
import random
import re
import socket

import pytest
import uvloop

from moorage.backends.executor import Ending, Peer, Ready, Unreachable
from tests.backends.launches import (
    end_all,
    first_fact,
    never_ran,
    output_until,
    run,
    story_of,
)
from tests.backends.places import BOUND_BYTES, MIB, holdings, on, until
from tests.backends.serving import calling, name_at, replica, serve, started, unused_port


def refused(port):
    message = f"Port {port} is in use on this host. Free it, or choose another port."
    return never_ran(Ending.REFUSED, message)


async def stuff(writer):
    """Write until nothing more is taken, or the bound is passed. Returns how much that was."""
    written = 0
    with contextlib.suppress(TimeoutError):
        while written < BOUND_BYTES:
            writer.write(bytes(MIB))
            written += MIB
            await asyncio.wait_for(writer.drain(), 0.3)
    return written


@on("process", "ssh_process", "pod", "batch_process")
def test_streams(place):
    port, content = unused_port(), random.Random(0).randbytes(4 * MIB)

    async def echo(executor, content):
        async with calling(executor, "job", port, b"echo") as (reader, writer):
            writer.write(content)
            return await reader.readexactly(len(content))

    async def scenario():
        async with place.connect() as executor:
            await serve(executor, place.replica("job", port))
            idle = holdings()

            contents = [content, *(b"%d" % n for n in range(10))]
            assert await asyncio.gather(*(echo(executor, each) for each in contents)) == contents
            if place.has_half_close:
                async with calling(executor, "job", port, b"count") as (reader, writer):
                    writer.write(content)
                    writer.write_eof()
                    assert await reader.read() == b"%d" % len(content)

            # A caller that reads nothing holds up the replica, and so itself.
            async with calling(executor, "job", port, b"echo") as (_, writer):
                assert await stuff(writer) < BOUND_BYTES
            async with calling(executor, "job", port, b"flood") as (reader, _):
                await reader.readexactly(1)
            await output_until(executor, b"left flood")

            async with calling(executor, "job", port, b"sulk") as (_, writer):
                await stuff(writer)

            impatient = asyncio.create_task(executor.connect("job", port))
            await asyncio.sleep(0)
            impatient.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                (await impatient).close()
            assert await name_at(executor, "job", port + 50) == ""
            await until(lambda: all(a <= b for a, b in zip(holdings(), idle, strict=True)))

            async with calling(executor, "job", port, b"echo") as (reader, writer):
                writer.write(b"!")
                await reader.readexactly(1)
                await end_all(executor)
                assert await reader.read() == b""
            for attempt_id in ("job", "unknown"):
                with pytest.raises(ConnectionError, match="The job is not running"):
                    await executor.connect(attempt_id, port)
        with pytest.raises(Unreachable):
            await executor.connect("job", port)

    uvloop.run(scenario())


@on("process", "ssh_process", "docker", "pod", "batch_process")
async def test_either_loopback_is_reached_from_a_later_connection(place):
    ports = {"127.0.0.1": unused_port(), "::1": unused_port()}
    launches = [place.replica(f"job{port}", port, address) for address, port in ports.items()]
    async with place.connect() as executor:
        await asyncio.gather(*(serve(executor, launch) for launch in launches))
    async with place.connect() as executor:
        answers = await asyncio.gather(*(name_at(executor, f"job{p}", p) for p in ports.values()))
        given = [(await started(executor, launch.attempt_id)).port for launch in launches]
    assert answers == [f"job{port} {port}" for port in ports.values()]
    assert given == [port if place.is_on_host_network else None for port in ports.values()]


@on("process", "docker_bridge", "podman_bridge", "rootless_bridge", "pod", "batch_process")
async def test_gated_replicas_share_a_machine(place):
    """The lab's cluster has two nodes for the three."""
    port, names = unused_port(), ("a", "b", "c")
    fields = {"gated": True, "peers": (Peer("127.0.0.1", 0),)}
    async with place.connect() as executor:
        for name in names:
            launch = place.replica(name, port, may_differ=place.is_on_host_network, **fields)
            await executor.start(launch)
        assert [await first_fact(executor, name) for name in names] == [Ready()] * 3
        await asyncio.gather(*map(executor.release, names))
        given = {name: (await started(executor, name)).port for name in names}
        ports = {name: given[name] or port for name in names}
        answers = await asyncio.gather(*(name_at(executor, *each) for each in ports.items()))
    assert answers == [f"{name} {ports[name]}" for name in names]
    assert len(set(given.values())) == (3 if place.is_on_host_network else 1)
    assert port in ports.values()


@on("process", "ssh_process", "docker")
async def test_a_port_is_claimed_before_it_is_bound_and_free_once_ended(place):
    """Slurm's replicas are kept apart instead."""
    port, names = unused_port(), ("a", "b", "c")
    async with place.connect() as executor:
        await asyncio.gather(*(executor.start(place.replica(n, port, gated=True)) for n in names))
        (winner,) = [name for name in names if await first_fact(executor, name) == Ready()]
        losers = [await story_of(executor, name) for name in names if name != winner]
        assert losers == [refused(port)] * 2

        await executor.release(winner)
        await started(executor, winner)
        assert await name_at(executor, winner, port) == f"{winner} {port}"  # It leaves a TIME_WAIT.
        await end_all(executor)
        assert (await serve(executor, place.replica("next", port, may_differ=True))).port == port


STRANGERS = {
    "the loopback": (socket.AF_INET, "127.0.0.1"),
    "another address": (socket.AF_INET, "127.0.0.7"),
    "IPv6 alone": (socket.AF_INET6, "::1"),
}


@pytest.mark.parametrize(("family", "address"), STRANGERS.values(), ids=list(STRANGERS))
async def test_a_stranger_listens_on(local, family, address):
    port = unused_port()
    async with local() as executor:
        with socket.create_server((address, port), family=family):
            assert await run(executor, replica("fixed", port)) == refused(port)
            given = (await serve(executor, replica("free", port, may_differ=True))).port
        assert given != port
        assert await name_at(executor, "free", given) == f"free {given}"


async def test_what_is_left_of_a_closed_connection_takes_no_port(local):
    with socket.socket() as server:  # Without SO_REUSEADDR, its TIME_WAIT fails every bind.
        server.bind(("127.0.0.1", port := unused_port()))
        server.listen()
        with socket.create_connection(("127.0.0.1", port)):
            server.accept()[0].close()
    async with local() as executor:
        await executor.start(replica("job", port, gated=True))
        assert await first_fact(executor) == Ready()


async def test_a_local_stream_is_the_connection_itself(local):
    async with local() as executor:
        await serve(executor, replica("job", port := unused_port()))
        with await executor.connect("job", port) as stream:
            is_prompt = bool(stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
            found = stream.getpeername(), is_prompt, stream.getblocking()
    assert found == (("127.0.0.1", port), True, False)


@pytest.mark.parametrize("how", ["closed", "broken"])
async def test_a_stream_ends_when_its_link_is(lab, ssh, how):
    async with contextlib.AsyncExitStack() as link:
        executor = await link.enter_async_context(ssh())
        await serve(executor, replica("job", port := unused_port()))
        async with calling(executor, "job", port, b"echo") as (reader, writer):
            writer.write(b"!")
            await reader.readexactly(1)
            if how == "broken":
                owner = lab.exec(3, "ss", "-Htnp", "state", "established", f"dport = {port}")
                lab.exec(3, "kill", "-KILL", re.findall(r"pid=(\d+)", owner)[0])
            else:
                await link.aclose()
            assert await reader.read() == b""


async def test_an_sshd_that_forwards_nothing(rough_lab, ssh):
    keys = "/root/.ssh/authorized_keys"
    rough_lab.exec(3, "sed", "-i", "s/^/no-port-forwarding /", keys)
    rough_lab.on_mend(3, "sed", "-i", "s/^no-port-forwarding //", keys)
    async with ssh() as executor:
        await serve(executor, replica("job", port := unused_port()))
        with pytest.raises(ConnectionError) as raised:
            await executor.connect("job", port)
        assert await executor.list_attempts() == {"job"}
    assert str(raised.value) == (
        f"Host {rough_lab.address(3)} won't forward to port {port}. Allow that in its sshd_config"
        " (AllowTcpForwarding, PermitOpen) and in the key's options."
    )


async def test_an_account_that_may_not_forward(rough_kube, kubernetes):
    roles = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{rough_kube.namespace}/roles/moorage"
    rules = rough_kube.request("GET", roles)["rules"]
    fewer = [{**r, "resources": [*set(r["resources"]) - {"pods/portforward"}]} for r in rules]
    rough_kube.request("PATCH", roles, {"rules": fewer})
    rough_kube.on_mend(rough_kube.request, "PATCH", roles, {"rules": rules})
    async with kubernetes() as executor:
        await serve(executor, replica("job", 8000))
        with pytest.raises(ConnectionError) as raised:
            await executor.connect("job", 8000)
        assert await executor.list_attempts() == {"job"}
    assert str(raised.value) == (
        "Port 8000 of the pod can't be reached: The account may not use pods/portforward in"
        ' namespace "moorage". Grant the rights in deploy/kubernetes/rbac.yml.'
    )
