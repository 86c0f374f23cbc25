"""SSH from one node's container into another's, with this machine's OpenSSH in the image."""

import subprocess

import pytest

from moorage.backends.executor import Ending, KeyPair, Listening, Peer, Ready
from tests.backends.hosts.engines import assemble, open_host
from tests.backends.launches import IDLE, Story, first_fact, never_ran, run, story_of

OPENSSH = """
add /usr/sbin/sshd /usr/bin/ssh /usr/bin/scp /usr/lib/openssh/sftp-server
for helper in /usr/lib/openssh/sshd-*; do if [ -f $helper ]; then add $helper; fi; done
echo sshd:x:100:100::/run/sshd:/bin/false >>etc/passwd
mkdir etc/ssh; printf 'Host *\\n  Port 22\\n' >etc/ssh/ssh_config
"""
GATED = ("Ready", "Started", "Ended")


@pytest.fixture
def key(tmp_path):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    return KeyPair((tmp_path / "key.pub").read_text(), (tmp_path / "key").read_text())


@pytest.mark.parametrize("user", ["root", "ada"])
async def test_a_node_reaches_its_peer_as_soon_as_that_is_ready(rough_lab, key, user):
    image = assemble(rough_lab, "openssh:1", OPENSSH, "ENV PATH=/opt/own:/usr/bin:/bin")
    container = {"image": image, "peer_key": key, "user": user}
    async with open_host(rough_lab, "docker") as one, open_host(rough_lab, "podman") as other:
        hosts = {"one": one, "other": other}
        peers = tuple(Peer(rough_lab.address(host.number), 0) for host in hosts.values())
        text = """
            for address in $(cat "$DSTACK_MPI_HOSTFILE"); do
                ssh "$address" 'echo "$NAME as $(id -un) with $PATH"'
            done
            echo copied >/tmp/file; scp /tmp/file "$address:/tmp/copy"; ssh "$address" cat /tmp/copy
        """
        async with one.connect() as first, other.connect() as second:
            for executor, name, command in ((first, "one", text), (second, "other", IDLE)):
                fields = {"env": {"NAME": f"it's\n{name}"}, "peers": peers, "gated": True}
                await executor.start(hosts[name].job(command, "job", container, **fields))
            assert [await first_fact(first), await first_fact(second)] == [Ready(), Ready()]
            await first.release("job")
            story = await story_of(first)
    greetings = (f"it's\n{name} as {user} with /opt/own:/usr/bin:/bin\n" for name in hosts)
    assert story == Story("".join((*greetings, "copied\n")).encode(), facts=GATED)


async def test_when_there_can_be_no_sshd(docker_host, key):
    host = docker_host
    working = assemble(host.lab, "openssh:1", OPENSSH, "ENV PATH=/opt/own:/usr/bin:/bin")
    broken = assemble(host.lab, "broken-openssh:1", f"{OPENSSH}\nsed -i /^sshd/d etc/passwd")

    def job(text, attempt_id, image, **fields):
        peers = (Peer(host.lab.address(host.number), 0),)
        return host.job(text, attempt_id, {"image": image, "peer_key": key}, peers=peers, **fields)

    async with host.connect() as executor:
        without = await run(
            executor, job("ls /.moorage /etc/ssh 2>&-; true", "without", host.image)
        )
        failed = await run(executor, job("true", "failed", broken))
        await executor.start(job("true", "holder", working, gated=True))
        await first_fact(executor, "holder")
        crowded = await run(executor, job("true", "crowded", working))
        replica = await run(executor, job("true", "replica", working, listening=Listening(8000)))
    assert [without, failed, crowded, replica] == [
        Story(b"/.moorage:\nrun\n"),
        Story(
            b"moorage: other nodes can't reach this one by SSH, since sshd failed:"
            b" Privilege separation user sshd does not exist.\n"
        ),
        never_ran(Ending.REFUSED, "Port 10022, for SSH between nodes, is in use on this host."),
        Story(),
    ]
