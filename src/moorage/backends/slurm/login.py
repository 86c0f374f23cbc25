"""The one SSH connection to a login node, and the agent at its end."""

import json
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from moorage.agent.slurm.protocol import Outcome
from moorage.backends.executor import HostKeyChanged, SshLogin, Unreachable
from moorage.backends.hosts.connection import Refused
from moorage.backends.hosts.ssh import Agent, open_agent
from moorage.backends.slurm.settings import Login, SlurmSettings
from moorage.backends.slurm.words import quote


class CommandFailed(Exception):
    """The message is Slurm's."""


class LoginNode:
    def __init__(self, agent: Agent) -> None:
        self.connection = agent.connection
        self.dial = agent.dial

    async def call(self, op: str, **args: Any) -> Any:
        return (await self.call_for_body(op, **args))[0]

    async def call_for_body(self, op: str, **args: Any) -> tuple[Any, bytes]:
        try:
            return await self.connection.call(op, **args)
        except Refused as refusal:
            raise self.connection.break_off(f"failed: {refusal}") from None

    async def run(self, *arguments: str) -> str:
        outcome: Outcome
        outcome, output = await self.call_for_body("run", arguments=arguments)
        if outcome["status"] != 0:
            raise CommandFailed(quote(outcome["errors"]) or f"{arguments[0]} failed")
        return zlib.decompress(output).decode(errors="replace")


@asynccontextmanager
async def open_login_node(
    settings: SlurmSettings, installation_id: str, pins_file: Path, epoch: int
) -> AsyncIterator[LoginNode]:
    """Each host on the way must show the key that it showed first."""
    pins = _read_pins(pins_file)
    route = [
        SshLogin(hop.hostname, hop.port, hop.user, _read_key(hop), pins.get(_place(hop)))
        for hop in settings.route
    ]
    async with AsyncExitStack() as stack:
        try:
            opening = open_agent(
                route, installation_id, epoch, f"--slurm={settings.name}", settings.work_dir
            )
            agent = await stack.enter_async_context(opening)
        except HostKeyChanged as error:
            raise HostKeyChanged(
                f"{error} If the cluster's admins confirm the change, delete {pins_file}."
            ) from None
        _pin(pins_file, pins, settings.route, agent.host_keys)
        yield LoginNode(agent)


def _place(login: Login) -> str:
    return f"{login.hostname}:{login.port}"


def _read_key(login: Login) -> str:
    if isinstance(login.private_key, str):
        return login.private_key
    try:
        return login.private_key.read_text(errors="replace")
    except OSError as error:
        raise Unreachable(
            f"The private key {login.private_key} can't be read: {error.strerror}."
        ) from None


def _read_pins(file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise Unreachable(f"The host keys in {file} can't be read: {error}.") from None


def _pin(file: Path, pins: dict[str, str], route: Sequence[Login], keys: Sequence[str]) -> None:
    shown = dict(zip(map(_place, route), keys, strict=True))
    if shown.keys() <= pins.keys():
        return
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = file.with_name(f"{file.name}.draft")
        draft.write_text(json.dumps(shown | pins, indent=2))
        draft.replace(file)
    except OSError as error:
        raise Unreachable(f"The host keys can't be saved in {file}: {error.strerror}.") from None
