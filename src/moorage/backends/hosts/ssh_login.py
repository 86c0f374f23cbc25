"""Logs in to one host, and says in our own words why that failed."""

import asyncio
import contextlib
import errno
import functools
import os
import re
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass

from moorage.backends.executor import HostKeyChanged, SshLogin, Unreachable
from moorage.backends.hosts.ssh_acks import PromptAcks
from moorage.backends.hosts.ssh_library import asyncssh

_TIMEOUT_SECONDS = 10
# A link is given up after three intervals of silence.
_KEEPALIVE_SECONDS = 10
_KEEPALIVES_UNANSWERED = 2

# No certificates: it is a plain key that gets pinned.
_HOST_KEY_ALGORITHMS = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
    "ssh-rsa",
)
# AsyncSSH prefers ChaCha20, which costs it several times the CPU.
_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"

_UNRESOLVED = "has a name that does not resolve. Check its spelling, or use its address."
_REFUSED = "refused the connection. Check the port, and that sshd is running."
_NO_ANSWER = (
    f"did not answer within {_TIMEOUT_SECONDS}s. Check that it is on, and that no firewall"
    " blocks the port."
)
_NO_ROUTE = "can't be reached: there is no route to it. Check its address, and that it is on."
_NOT_SSH = (
    "does not answer as an SSH server. Check the port, and that sshd is not turning"
    " connections away (MaxStartups)."
)
# A jump host tells why it could not connect only in the words of its C library.
_FAULTS_BY_WORDS = {
    "refused": _REFUSED,
    "timed out": _NO_ANSWER,
    "no route|unreachable": _NO_ROUTE,
    "name": _UNRESOLVED,
}
_FAULTS_BY_ERRNO = {
    errno.ECONNREFUSED: _REFUSED,
    errno.ETIMEDOUT: _NO_ANSWER,
    errno.EHOSTUNREACH: _NO_ROUTE,
    errno.ENETUNREACH: _NO_ROUTE,
}


@dataclass(frozen=True, slots=True)
class Hop:
    connection: asyncssh.SSHClientConnection
    name: str
    host_key: str


class _Witness(asyncssh.SSHClient):
    """Judges the host's key, and notes how far the login got."""

    def __init__(self, pinned: asyncssh.SSHKey | None) -> None:
        self.pinned = pinned
        self.shown: asyncssh.SSHKey | None = None
        self.connection: asyncssh.SSHClientConnection | None = None

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self.connection = conn

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.shown = key
        return self.pinned is None or self.pinned.public_data == key.public_data


@contextlib.asynccontextmanager
async def log_in(login: SshLogin, via: Hop | None, *, is_jump: bool) -> AsyncIterator[Hop]:
    name = login.hostname if login.port == 22 else f"{login.hostname} (port {login.port})"
    subject = f"{'Jump host' if is_jump else 'Host'} {name}"
    private_key = await asyncio.to_thread(_read_private_key, login.private_key)
    if private_key is None:
        raise Unreachable(
            f"{subject} has a private key that can't be read. Give one in OpenSSH or PEM format,"
            " without a passphrase."
        )
    try:
        pinned = asyncssh.import_public_key(login.host_key) if login.host_key else None
    except ValueError:
        raise HostKeyChanged(f"{subject} has a pinned host key that can't be read.") from None

    witness = _Witness(pinned)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            connection = await _connect(login, private_key, witness, via)
    except (asyncssh.Error, OSError, ValueError) as error:
        if pinned and witness.shown and pinned.public_data != witness.shown.public_data:
            raise HostKeyChanged(
                f"{subject} showed the host key {witness.shown.get_fingerprint()},"
                f" but {pinned.get_fingerprint()} is pinned."
            ) from None
        if not via:
            raise Unreachable(f"{subject} {_explain(error, login, witness)}") from None
        if _is_prohibited(error):
            raise Unreachable(
                f"Jump host {via.name} won't forward to {name}. Allow that in its sshd_config"
                " (AllowTcpForwarding, PermitOpen) and in the key's options."
            ) from None
        fault = _explain(error, login, witness)
        raise Unreachable(f"{subject}, behind jump host {via.name}, {fault}") from None

    try:
        assert witness.shown
        if not is_jump:  # The last hop's keepalives cross every other.
            connection.set_keepalive(_KEEPALIVE_SECONDS, _KEEPALIVES_UNANSWERED)
        yield Hop(connection, name, witness.shown.export_public_key().decode().strip())
    finally:
        connection.close()  # This says goodbye, but awaits no answer.
        await connection.wait_closed()


def broken_link(host: str) -> Unreachable:
    return Unreachable(f"The connection to {host} broke. Check the host and its network.")


@functools.lru_cache(maxsize=64)  # A fleet shares a key, and checking an RSA key is slow.
def _read_private_key(text: str) -> asyncssh.SSHKey | None:
    try:
        return asyncssh.import_private_key(text.encode())
    except ValueError:
        return None


async def _connect(
    login: SshLogin, private_key: asyncssh.SSHKey, witness: _Witness, via: Hop | None
) -> asyncssh.SSHClientConnection:
    # The other types stay on offer, so that a host that lost the pinned one shows what it has.
    pinned_algorithms = witness.pinned.sig_algorithms if witness.pinned else ()
    algorithms = sorted(
        _HOST_KEY_ALGORITHMS, key=lambda algorithm: algorithm.encode() not in pinned_algorithms
    )
    return await asyncssh.connect(
        login.hostname,
        login.port,
        tunnel=via.connection if via else PromptAcks(),
        username=login.user,
        client_factory=lambda: witness,
        client_keys=[private_key],
        preferred_auth="publickey",
        server_host_key_algs=algorithms,
        encryption_algs=_CIPHERS,
        compression_algs=None,
        # Left out, each of these would draw on the home or the environment of the server's user.
        config=None,
        known_hosts=([], [], []),
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
        x509_trusted_cert_paths=[],
    )


def _is_prohibited(error: Exception) -> bool:
    return (
        isinstance(error, asyncssh.ChannelOpenError)
        and error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED
    )


def _explain(error: Exception, login: SshLogin, witness: _Witness) -> str:
    """What follows the host's name. It goes by how far the login got, as errors vary by chance."""
    if witness.connection is None:
        return _explain_no_connection(error)
    if not witness.connection.get_extra_info("server_version"):
        return _NOT_SSH
    if isinstance(error, asyncssh.PermissionDenied):
        return (
            f'refused the key for user "{login.user}". Check the user, and that the public key'
            " is in their ~/.ssh/authorized_keys."
        )
    if isinstance(error, asyncssh.KeyExchangeFailed):
        return "has no SSH algorithms in common with Moorage. Enable current ones in its sshd."
    if isinstance(error, TimeoutError):
        return f"did not finish the login within {_TIMEOUT_SECONDS}s. Check its load and its sshd."
    return "broke off the login. Its sshd's log should say why."


def _explain_no_connection(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return _NO_ANSWER
    if isinstance(error, socket.gaierror | ValueError):
        return _UNRESOLVED
    if isinstance(error, asyncssh.Error):
        for words, fault in _FAULTS_BY_WORDS.items():
            if re.search(words, error.reason, re.IGNORECASE):
                return fault
    elif isinstance(error, OSError):
        # For a name with several addresses, asyncio keeps the numbers only in the text.
        numbers = [error.errno] if error.errno else re.findall(r"\[Errno (\d+)\]", str(error))
        for number, fault in _FAULTS_BY_ERRNO.items():
            if number in map(int, numbers):
                return fault
        if error.errno:
            return f"can't be reached: {os.strerror(error.errno)}. Check its address and port."
    return "can't be reached. Check its address and port."
