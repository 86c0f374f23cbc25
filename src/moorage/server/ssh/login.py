"""Who is connecting, and to which job. A stranger learns nothing about runs."""

import re
import socket
from typing import Any
from uuid import UUID

from moorage.backends.hosts.ssh_library import asyncssh
from moorage.control.control import Control
from moorage.control.errors import NotFound, Refused
from moorage.control.runs import Caller
from moorage.model.account import User
from moorage.model.run import Run
from moorage.server.api.context import Activity, projects_of
from moorage.server.ssh.guest import Guest
from moorage.server.ssh.keys import Keys
from moorage.server.visits import Visit, check_entry, running_attempt
from moorage.store import queries

LOGIN_SECONDS = 120
"""As in sshd. Someone may be reading the question about the host key."""
MOST_KEYS = 10

_KEEPALIVE_SECONDS = 30
# Clients prefer ChaCha20, with which AsyncSSH is several times slower.
_CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com"]
_BY_NAME = re.compile(r"([\w-]+)\.([\w-]+)(?:\.([0-9]{1,9})\.([0-9]{1,9}))?")
# dstack's client adds the suffix for its tunnel.
_BY_ATTEMPT = re.compile(r"([0-9a-f]{32})(_root)?")
_UNKNOWN_KEY = (
    "Moorage does not know this key, or its token was revoked. To renew it: moorage ssh-config\n"
)


async def log_in(
    client: socket.socket, control: Control, activity: Activity, keys: Keys
) -> Guest | None:
    guest = Guest()
    try:
        await asyncssh.run_server(
            client,
            config=None,
            server_factory=lambda: _Login(control, activity, keys, guest),
            server_host_keys=[asyncssh.import_private_key(keys.host.private)],
            server_version="Moorage",
            encryption_algs=_CIPHERS,
            compression_algs=["none"],
            gss_host=None,
            login_timeout=LOGIN_SECONDS,
            keepalive_interval=_KEEPALIVE_SECONDS,
            agent_forwarding=False,
            encoding=None,
            line_editor=False,
            session_factory=guest.session,
            sftp_factory=guest.files,
            allow_scp=True,
        )
    except (asyncssh.Error, OSError):
        client.close()
        return None
    return guest


class _Login(asyncssh.SSHServer):
    def __init__(self, control: Control, activity: Activity, keys: Keys, guest: Guest) -> None:
        self._control = control
        self._activity = activity
        self._keys = keys
        self._guest = guest
        self._failures = 0

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = self._guest.connection = conn

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """A user is let in even if the job can't be entered, so as to be told why."""
        if user := await self._owner_of(key, username):
            try:
                outcome: Visit | str = await self._visit(user, username)
            except Refused as error:
                outcome = str(error)
            self._candidate = (outcome, _is_tunnel(username))
            return True
        self._failures += 1
        if self._failures == 1:
            self._connection.send_auth_banner(_UNKNOWN_KEY)
        if self._failures >= MOST_KEYS:
            reason = f"None of {MOST_KEYS} keys is known."
            self._connection.disconnect(asyncssh.DISC_NO_MORE_AUTH_METHODS_AVAILABLE, reason)
        return False

    def auth_completed(self) -> None:
        # A client may ask about a key that it can't sign with. But AsyncSSH asks us again right
        # before it checks a signature, so the last candidate is the one that has signed.
        outcome, is_tunnel = self._candidate
        self._guest.admit(outcome, is_dstacks_tunnel=is_tunnel)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Any:
        return self._guest.forward(dest_host, dest_port)

    async def _owner_of(self, key: asyncssh.SSHKey, username: str) -> User | None:
        """The user whose key it is, or who submitted the run with it."""
        users = self._control.state.users
        offered = key.export_public_key().decode().split()[:2]
        for user in users.values():
            if user.can_log_in and self._keys.of(user).public.split()[:2] == offered:
                return user
        run = self._live_run(username)
        if run and (run.spec.ssh_key_pub or "").split()[:2] == offered:
            owner = users[run.user_id]
            # Whoever had an earlier token could have named any key.
            if owner.can_log_in and owner.token_issued_at <= run.submitted_at:
                return owner
        return None

    def _live_run(self, username: str) -> Run | None:
        state = self._control.state
        if named := _BY_ATTEMPT.fullmatch(username):
            attempt = state.attempts.get(str(UUID(named[1])))
            return state.runs.get(attempt.run_id) if attempt else None
        if (named := _BY_NAME.fullmatch(username)) and (project := state.project_named(named[1])):
            return state.run_named(project.id, named[2])
        return None

    async def _visit(self, user: User, username: str) -> Visit:
        control = self._control
        if named := _BY_NAME.fullmatch(username):
            caller = Caller(user, *projects_of(user, control, only=named[1]))
            record = await control.find_run(caller, name=named[2])
            check_entry(control.state, user, record.run)
            replica_num = int(named[4]) if named[4] else None
            attempt = running_attempt(record, int(named[3] or 0), replica_num)
            return Visit(control, self._activity, user, record.run, attempt)
        if not (named := _BY_ATTEMPT.fullmatch(username)):
            raise Refused("Log in as PROJECT.RUN, or as PROJECT.RUN.JOB.REPLICA.")
        # Even one that has ended, since dstack's client reads its output this way.
        for project in projects_of(user, control):
            read = control.store.database.read
            if found := await read(queries.find_attempt, project.id, str(UUID(named[1]))):
                record = await control.find_run(Caller(user, project), run_id=found.run_id)
                check_entry(control.state, user, record.run)
                return Visit(control, self._activity, user, record.run, found)
        raise NotFound(f"There is no job submission {named[1]}.")


def _is_tunnel(username: str) -> bool:
    named = _BY_ATTEMPT.fullmatch(username)
    return bool(named and named[2])
