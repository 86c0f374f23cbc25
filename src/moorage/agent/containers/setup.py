"""Takes a job from its launch to a container that has only its command left to run."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Iterator

from ..disks.mounting import mount_disks
from ..environment import job_variables, mpi_hostfile
from ..failures import UNPASSABLE, SetupFailed, blaming
from ..preparation import Job
from ..protocol import Container, Progress, Whereabouts
from ..spool import remove_tree
from . import devices, init, network, peers, refusals
from .attachment import Attachment
from .contents import Contents, needs_survey
from .definition import Definition, create_container
from .engine import Engine, EngineDown, EngineError
from .filesystem import ROOT, Filesystem
from .images import Image, obtain_image
from .interruption import interruptible
from .leftovers import Note, remove_container


class Setup:
    """Owns the attempt's container, of which there is at most one at a time."""

    def __init__(self, job: Job, engine: Engine, note: Note, sink: int) -> None:
        assert job.launch["container"]
        self._job = job
        self._wanted: Container = job.launch["container"]
        self._hostfile = mpi_hostfile(job.launch["peers"])
        self._note = note
        self._sink = sink
        self.engine = engine
        self.container_id: str | None = None
        self.definition = Definition(self._wanted["image"], ["none"], note.labels)

    def prepare(self, report: Callable[[Progress], None]) -> Attachment:
        """An image without a shell can't hold its command, so its container is not started."""
        _check_passable(self._job)
        # Before the pull, so that a bad disk is known at once.
        disks = mount_disks(self._wanted["disks"], self._job.disks_folder)
        with self.explaining():
            with interruptible():
                image = obtain_image(self.engine, self._wanted, report, self._warn)
            with blaming("working_dir"):
                self._job.folder.mkdir(parents=True, exist_ok=True)
            contents = self._plan(image, disks)
            try:
                with interruptible():
                    contents.stage(self._job.folder / "stage")
                return self._start_somehow(image, contents)
            finally:
                remove_tree(self._job.folder / "stage")

    def start(self) -> None:
        self.engine.call("POST", f"/containers/{self.container_id}/start")

    def locate(self) -> Whereabouts | None:
        """Of a started container with a network of its own. Only a replica is worth the asking."""
        if self.container_id and self._job.launch["listening"]:
            with contextlib.suppress(EngineDown, EngineError):  # Its keeper is about to notice.
                port = self.definition.published_port
                return network.locate(self.engine, self.container_id, port)
        return None

    def remove(self) -> None:
        if self.container_id:
            remove_container(self.engine, self.container_id)
            self.container_id = None
            self._note.delete()

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            raise refusals.explain(str(error), self.definition, self.engine.name) from None

    def _plan(self, image: Image, disks: list[tuple[str, str]]) -> Contents:
        launch, wanted = self._job.launch, self._wanted
        user = wanted["user"] or image.user
        command = launch["command"] or image.command
        if not command:
            raise SetupFailed("commands: there is nothing to run, and the image names nothing.")
        mounts = [*devices.prepare_mounts(self.engine, wanted["mounts"]), *disks]
        survey = None
        if needs_survey(self._job, user):
            survey = self._create(self.definition._replace(mounts=mounts, has_init=True))
        contents = Contents(self._job, image, user, survey)

        gpu_ids = launch["gpu_ids_by_vendor"]
        rdma = devices.list_rdma_devices() if wanted["host_network"] else []
        nodes = [*devices.list_amd_devices(gpu_ids.get("amd", ())), *rdma]
        self.definition = self.definition._replace(
            command=command,
            env={
                **job_variables(contents.working_dir, contents.repo_dir, init.HOSTFILE),
                **devices.gpu_variables(gpu_ids, wanted["privileged"]),
                **launch["env"],
            },
            working_dir=contents.working_dir,
            user=user,
            has_init=True,
            privileged=wanted["privileged"],
            capabilities=[*(["IPC_LOCK"] * bool(rdma)), *(["SYS_CHROOT"] * self._has_peers())],
            mounts=mounts,
            cpu_millis=wanted["cpu_millis"],
            memory_bytes=wanted["memory_bytes"],
            shm_bytes=wanted["shm_bytes"],
            host_network=wanted["host_network"],
            published_port=self._port_to_publish(),
            nvidia_ids=gpu_ids.get("nvidia", ()),
            devices=nodes,
            device_groups=devices.list_groups(nodes),
            locks_memory=bool(rdma),
        )
        return contents

    def _port_to_publish(self) -> int | None:
        listening = self._job.launch["listening"]
        if listening and not self._wanted["host_network"] and network.hides_containers(self.engine):
            return listening["port"]
        return None

    def _start_somehow(self, image: Image, contents: Contents) -> Attachment:
        """Trying is the only way to learn some things, and costs nothing where they work."""
        while True:
            try:
                return self._try_start(image, contents)
            except EngineError as error:
                tried, reason = self.definition, str(error)
                if tried.has_init and refusals.lacks_program(reason, init.SHELL):
                    self.definition = tried._replace(has_init=False)
                elif tried.locks_memory and refusals.forbids_memory_locking(reason):
                    self.definition = tried._replace(locks_memory=False)
                elif tried.cpu_millis and refusals.cannot_limit_cpu(reason):
                    self._warn(f"{self.engine.name} on this host can't limit the job's use of CPUs")
                    self.definition = tried._replace(cpu_millis=None)
                else:
                    raise

    def _try_start(self, image: Image, contents: Contents) -> Attachment:
        definition = self.definition
        if definition.has_init:
            every_variable = {**image.env, **definition.env}
            command, carriers = init.wrap(definition.command, every_variable, self._hostfile)
            definition = definition._replace(command=command, env={**definition.env, **carriers})
        filesystem = self._create(definition)
        with interruptible():
            contents.deliver(filesystem)
        has_sshd = False
        if not definition.has_init:
            self._check_program(filesystem, {**image.env, **definition.env})
            filesystem.write({init.HOSTFILE: self._hostfile.encode()}, ROOT, 0o644)
        elif self._wanted["peer_key"] and self._has_peers():
            addresses = [address for address, _ in self._job.launch["peers"]]
            key = self._wanted["peer_key"]
            has_sshd = peers.install_ssh(filesystem, key, addresses, contents.account)

        assert self.container_id
        attachment = Attachment(
            self.engine, self.container_id, self._sink, has_init=definition.has_init
        )
        if definition.has_init:
            self.start()
            with interruptible():
                self._await_init(attachment, has_sshd)
        return attachment

    def _create(self, definition: Definition) -> Filesystem:
        self.remove()
        with blaming("image"):
            self._note.write("")
        try:
            self.container_id = create_container(self.engine, definition)
        except EngineError:
            self._note.delete()
            raise
        with blaming("image"):
            self._note.write(self.container_id)
        return Filesystem(self.engine, self.container_id, self._job.folder)

    def _await_init(self, attachment: Attachment, has_sshd: bool) -> None:
        awaited = {"ready", "sshd"} if has_sshd else {"ready"}
        while attachment.is_open and not awaited <= attachment.reports.keys():
            attachment.receive()
        remarks = "; ".join(remark.rstrip(".") for remark in attachment.remarks)
        if "no-program" in attachment.reports:
            raise self._no_program()
        if not attachment.is_open:
            field = "commands, env" if "list too long" in remarks else "image"
            raise SetupFailed(f"{field}: the container ended as it began: {remarks or 'killed'}.")
        if has_sshd and attachment.reports["sshd"] != "listening":
            if "already in use" in remarks:
                message = f"Port {peers.PORT}, for SSH between nodes, is in use on this host."
                raise SetupFailed(message, "refused")
            # Most jobs never use it, so this is no reason to fail them.
            self._warn(f"other nodes can't reach this one by SSH, since sshd failed: {remarks}")

    def _check_program(self, filesystem: Filesystem, env: dict[str, str]) -> None:
        program = self.definition.command[0]
        folders = [""] if "/" in program else env.get("PATH", init.DEFAULT_PATH).split(":")
        places = (os.path.join(self.definition.working_dir, each, program) for each in folders)
        if not any(map(filesystem.exists, places)):
            raise self._no_program()

    def _no_program(self) -> SetupFailed:
        field = "shell, entrypoint" if self._job.launch["command"] else "image"
        return SetupFailed(f'{field}: the image has no program "{self.definition.command[0]}".')

    def _has_peers(self) -> bool:
        is_replica = bool(self._job.launch["listening"])  # Several may be on the host's network.
        return bool(self._wanted["peer_key"]) and self._wanted["host_network"] and not is_replica

    def _warn(self, clause: str) -> None:
        os.write(self._sink, f"moorage: {clause[:1000]}.\n".encode())


def _check_passable(job: Job) -> None:
    """The runtime would refuse these too, but with the value, perhaps a secret, in its message."""
    env = job.launch["env"]
    texts = (*job.launch["command"], *env, *env.values())
    if any("\0" in text for text in texts) or any("=" in name or not name for name in env):
        raise SetupFailed(UNPASSABLE)
