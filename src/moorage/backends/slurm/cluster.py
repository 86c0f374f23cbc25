"""One Slurm cluster as a `Cluster`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from moorage.agent.slurm.protocol import Request, Site
from moorage.backends.cluster import Cluster, NodeNews, VolumeOrder, VolumeRefused
from moorage.backends.executor import Launch, Unreachable
from moorage.backends.slurm import listings
from moorage.backends.slurm.executor import SlurmExecutor
from moorage.backends.slurm.login import CommandFailed, LoginNode, open_login_node
from moorage.backends.slurm.picture import Picture, draw
from moorage.backends.slurm.requests import request_for
from moorage.backends.slurm.settings import SlurmSettings

_FRESH_SECONDS = 2
_NO_ROOT = "Slurm runs containers without root, as the user who logs in"
_ALWAYS_LACKING = {"user": _NO_ROOT, "privileged": _NO_ROOT, "docker": _NO_ROOT}
_NO_ENGINE = "its login node has neither Pyxis nor Apptainer"


@asynccontextmanager
async def connect_slurm(
    settings: SlurmSettings, installation_id: str, pins_file: Path, epoch: int = 0
) -> AsyncIterator[Cluster]:
    async with open_login_node(settings, installation_id, pins_file, epoch) as login:
        site, picture = await login.call("survey"), await _take_picture(login, settings)
        async with aclosing(_Slurm(login, site, picture, settings, installation_id)) as cluster:
            yield cluster


class _Slurm:
    def __init__(
        self,
        login: LoginNode,
        site: Site,
        picture: Picture,
        settings: SlurmSettings,
        installation_id: str,
    ) -> None:
        self._login = login
        self._engine = site["engine"]
        self._picture = picture
        self._settings = settings
        self._installation_id = installation_id
        self._clock = asyncio.get_running_loop().time
        self._looked_at = self._clock()
        self._looking = asyncio.Lock()
        self.executor = SlurmExecutor(login, site["user"], self._request_for)

    async def aclose(self) -> None:
        await self.executor.aclose()

    async def watch_nodes(self) -> AsyncGenerator[NodeNews]:
        yield self._news()
        raise await self.executor.wait_broken()

    async def look_again(self) -> NodeNews | None:
        async with self._looking:
            self._login.connection.check()
            if self._clock() - self._looked_at < _FRESH_SECONDS:
                return None
            try:
                self._picture = await _take_picture(self._login, self._settings)
            except _NoAnswer as error:
                # Its jobs, and our way to them, do not depend on the controller.
                return self._news(f"{error} Its nodes are shown as they last were.")
            finally:
                self._looked_at = self._clock()
            return self._news()

    async def provide_volume(self, order: VolumeOrder) -> int:
        raise VolumeRefused("Slurm has no volumes. Mount a folder of its file system instead.")

    async def delete_volume(self, name: str) -> None:
        """There are none."""

    def _request_for(self, launch: Launch) -> Request:
        return request_for(
            launch, self._picture, self._settings, self._installation_id, self._engine
        )

    def _news(self, limitation: str | None = None) -> NodeNews:
        picture = self._picture
        if picture.unknown_partitions and not limitation:
            unknown = ", ".join(f'"{name}"' for name in picture.unknown_partitions)
            limitation = (
                f"Slurm shows this user no partition {unknown}, only"
                f" {', '.join(picture.partitions) or 'none'}. Correct the server's settings."
            )
        return NodeNews(
            changed=tuple(place.node for place in picture.places),
            is_whole=True,
            limitation=limitation,
            lacking=_ALWAYS_LACKING | ({} if self._engine else {"image": _NO_ENGINE}),
        )


class _NoAnswer(Unreachable):
    pass


async def _take_picture(login: LoginNode, settings: SlurmSettings) -> Picture:
    try:
        nodes = await login.run(*listings.NODES)
        partitions = await login.run(*listings.PARTITIONS)
    except CommandFailed as error:
        raise _NoAnswer(
            f"Slurm can't be asked on {settings.route[-1].hostname}: {error}."
        ) from None
    return await asyncio.to_thread(
        lambda: draw(listings.read_nodes(nodes), listings.read_partitions(partitions), settings)
    )
