"""Lets `ssh ADDRESS` lead from each node's container into the others', with the image's OpenSSH.

One key pair serves a whole run, for its servers and its clients, so each side knows the other.
"""

from __future__ import annotations

from typing import Sequence

from .filesystem import ROOT, Account, Filesystem
from .init import MEMORY_FOLDER, SSH_FOLDER

PORT = 10022

_SERVERS = ("/usr/sbin/sshd", "/usr/bin/sshd", "/usr/local/sbin/sshd", "/usr/local/bin/sshd")
_CLIENT_CONFIG = "/etc/ssh/ssh_config"

# The init reads this in. Root's sshd insists on an empty folder, which packages make at boot.
_START = f"""\
(umask 077; export -p >{MEMORY_FOLDER}/env)
mkdir -p /run/sshd /var/empty 2>/dev/null
({{sshd}} -D -e -f {SSH_FOLDER}/sshd_config; echo moorage: sshd ended >&2) </dev/null >/dev/null &
"""
_SESSION = f"""\
moorage_command=$SSH_ORIGINAL_COMMAND
. {MEMORY_FOLDER}/env
cd .
unset SSH_ORIGINAL_COMMAND
case $moorage_command in
  '') exec "${{SHELL:-/bin/sh}}" ;;
  moorage-sftp)
    PATH=/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:/usr/libexec/ssh:/usr/libexec
    exec sftp-server ;;
esac
exec "${{SHELL:-/bin/sh}}" -c "$moorage_command"
"""
_SERVER_SETTINGS = f"""\
Port {PORT}
HostKey {SSH_FOLDER}/key
AuthorizedKeysFile {SSH_FOLDER}/authorized_keys
AuthenticationMethods publickey
PidFile none
StrictModes no
MaxStartups 1024
Subsystem sftp moorage-sftp
ForceCommand /bin/sh {SSH_FOLDER}/session
"""
_CLIENT_SETTINGS = f"""\
  Port {PORT}
  IdentityFile {SSH_FOLDER}/key
  IdentitiesOnly yes
  UserKnownHostsFile {SSH_FOLDER}/known_hosts
  CheckHostIP no
  BatchMode yes
Host *
"""


def install_ssh(
    filesystem: Filesystem, key: tuple[str, str], addresses: Sequence[str], account: Account
) -> bool:
    """Write what the init needs to start sshd. False if the image has none."""
    sshd = next(filter(filesystem.exists, _SERVERS), None)
    if not sshd:
        return False
    public, private = (half.strip() + "\n" for half in key)
    # One family only: sshd would settle for whichever of the two ports is free.
    family = "inet6" if any(":" in address for address in addresses) else "inet"
    files = {
        "start": _START.format(sshd=sshd),
        "session": _SESSION,
        "sshd_config": f"AddressFamily {family}\n{_SERVER_SETTINGS}",
        "authorized_keys": public,
        "known_hosts": f"* {public}",
    }
    shared = {f"{SSH_FOLDER}/{name}": text.encode() for name, text in files.items()}
    # Not in ~/.ssh, which may be mounted from the host. The first value of a setting wins.
    ours = f"Host {' '.join(addresses)}\n{_CLIENT_SETTINGS}" if addresses else ""
    shared[_CLIENT_CONFIG] = ours.encode() + filesystem.read(_CLIENT_CONFIG)
    filesystem.write(shared, ROOT, 0o644)
    filesystem.write({f"{SSH_FOLDER}/key": private.encode()}, account, 0o600)
    return True
