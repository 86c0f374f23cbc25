"""From committed rows to all that an executor needs."""

from collections.abc import Sequence

from moorage.backends.executor import Archive, Checkout, Launch, Listening, Peer
from moorage.control.containers import container_for, image_setup
from moorage.control.control import Control
from moorage.control.repos import access_to
from moorage.control.secrets import Opened
from moorage.control.state import State
from moorage.model.attempt import Attempt
from moorage.model.job import command_line
from moorage.model.replicas import fixed_port, service_of
from moorage.model.run import Run
from moorage.model.run_spec import RunSpec
from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.interpolation import fill_addresses
from moorage.spec.service import Service
from moorage.spec.task import Task
from moorage.store.store import Store
from moorage.store.uploads import upload_id


def launch_for(attempt: Attempt, control: Control, secrets: Opened) -> Launch:
    """Raises `ValueError` or `StoreError` if something that it needs is gone."""
    assert attempt.seat is not None
    state, store, in_container = control.state, control.store, attempt.seat.in_container
    run = state.runs[attempt.run_id]
    spec, job, gang = run.spec_of(attempt), run.job_of(attempt), state.gang_of(attempt)
    configuration = job.configuration
    seats = [attempt.seat] if run.serving else [each.seat for each in gang if each.seat]
    peers = tuple(Peer(seat.internal_ip or "127.0.0.1", seat.gpu_count) for seat in seats)
    addresses = _addresses(configuration, peers) if isinstance(configuration, Task) else {}
    commands = [fill_addresses(command, addresses) for command in job.commands]
    setup = image_setup(configuration) if in_container else ()
    fleet = state.fleets[state.instances[attempt.seat.instance_id].fleet_id]
    listening = _listening(service_of(spec), in_container) if run.serving else None
    ours = _run_variables(run, attempt, peers) | (
        {"PORT": str(listening.port)} if listening else {}
    )
    env = fleet.configuration.env | configuration.env
    return Launch(
        attempt_id=attempt.id,
        command=command_line(configuration, commands, setup),
        env=ours | {name: secrets.fill(value) for name, value in env.items()},
        working_dir=configuration.working_dir,
        container=container_for(attempt, job, control, secrets) if in_container else None,
        python=None if in_container else configuration.python,
        gpus=state.gpus_of(attempt),
        demand=attempt.seat.demand,
        peers=peers,
        rank=attempt.job_num,
        label=run.name,
        tags=configuration.tags or {},
        checkout=_checkout(run, spec, state, store) if spec.clones_repo else None,
        archives=_archives(run, spec, store),
        max_duration_seconds=job.max_duration_seconds,
        stop_duration_seconds=job.stop_duration_seconds,
        gated=len(gang) > 1,
        listening=listening,
    )


def _listening(service: Service, in_container: bool) -> Listening:
    may_differ = not in_container and fixed_port(service) is None
    return Listening(service.port.container_port, may_differ)


def _addresses(task: Task, peers: Sequence[Peer]) -> dict[str, str]:
    names = (
        f"groups[{index}].nodes[{node}].IP_ADDRESS"
        for index, size in enumerate(task.group_sizes)
        for node in range(size)
    )
    return {name: peer.address for name, peer in zip(names, peers, strict=True)}


def _run_variables(run: Run, attempt: Attempt, peers: tuple[Peer, ...]) -> dict[str, str]:
    return {
        "DSTACK_RUN_NAME": run.name,
        "DSTACK_RUN_ID": run.id,
        "DSTACK_JOB_ID": attempt.id,
        "DSTACK_REPO_ID": run.spec.repo_id or "none",
        "DSTACK_NODES_NUM": str(len(peers)),
        "DSTACK_NODE_RANK": str(attempt.job_num),
        "DSTACK_MASTER_NODE_IP": peers[0].address,
        "DSTACK_NODES_IPS": "\n".join(peer.address for peer in peers),
        "DSTACK_GPUS_PER_NODE": str(peers[attempt.job_num].gpus),
        "DSTACK_GPUS_NUM": str(sum(peer.gpus for peer in peers)),
    }


def _checkout(run: Run, spec: RunSpec, state: State, store: Store) -> Checkout:
    data = spec.repo_data
    assert data is not None
    access = access_to(state.repos[run.project_id, run.user_id, spec.repo_id or ""], store.vault)
    patch, stated = spec.repo_code_hash, spec.configuration.single_branch
    return Checkout(
        destination=spec.repo_dir or ".",
        url=access.clone_url if access else None,
        branch=data.repo_branch,
        commit=data.repo_hash,
        single_branch=not isinstance(spec.configuration, DevEnvironment)
        if stated is None
        else stated,
        skip_if_exists=any(repo.if_exists == "skip" for repo in spec.configuration.repos),
        patch=store.uploads.path(run.user_id, upload_id(patch)) if patch else None,
        author_name=data.repo_config_name,
        author_email=data.repo_config_email,
        token=access.oauth_token if access else None,
        private_key=access.private_key if access else None,
        is_trusted=state.users[run.user_id].is_admin,
    )


def _archives(run: Run, spec: RunSpec, store: Store) -> tuple[Archive, ...]:
    archives = [Archive(store.uploads.path(run.user_id, a.id), a.path) for a in spec.file_archives]
    if spec.repo_code_hash and not spec.clones_repo:
        source = store.uploads.path(run.user_id, upload_id(spec.repo_code_hash))
        archives.insert(0, Archive(source, spec.repo_dir or ".", loose=True))
    return tuple(archives)
