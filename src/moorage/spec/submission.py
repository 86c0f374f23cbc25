"""Checks on a file that parses: what submitting it would refuse, and what is merely doubtful."""

import re
import shlex
from collections.abc import Iterator

from moorage.spec import gpus
from moorage.spec.base import Model, repeats
from moorage.spec.configuration import Configuration
from moorage.spec.errors import FieldPath, Problem, show
from moorage.spec.fleet import Fleet, SshConfig
from moorage.spec.ports import RESERVED_PORTS
from moorage.spec.profiles import OfferFields
from moorage.spec.resources import Resources
from moorage.spec.runs import BaseRun
from moorage.spec.service import ReplicaGroup, Service
from moorage.spec.task import Task
from moorage.spec.validation import expected
from moorage.spec.volume import CloudVolume, ElasticVolume, KubernetesVolume

NAME = re.compile(r"[a-z][a-z0-9-]{1,40}")

_HOSTNAME = re.compile(r"[\w.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f.:]*(%\w+)?")
_MOST_PROBES = 10
_LONGEST_PROBE_TIMEOUT = 300
_LONGEST_UTILIZATION_WINDOW = 3600
_VENDORS_WITHOUT_DEFAULT_IMAGE = ("amd", "intel", "tenstorrent")
_GROUP_EXPRESSION = re.compile(r"(?<!\$)\$\{\{\s*(groups\[[^${}]*)\}\}")
_GROUP_ADDRESS = re.compile(r"groups\[([0-9]{1,9})\]\.(\w+)\[([0-9]{1,9})\]\.IP_ADDRESS\s*")


def submission_problems(configuration: Configuration) -> list[Problem]:
    """Return the reasons to refuse a configuration that need no server to find."""
    problems = []
    if configuration.name is not None and not NAME.fullmatch(configuration.name):
        rule = "2 to 41 lower-case letters, digits and hyphens, starting with a letter"
        problems.append(Problem(("name",), expected(rule, configuration.name)))
    match configuration:
        case BaseRun():
            problems += _run_problems(configuration)
        case Fleet():
            problems += _fleet_problems(configuration)
        case CloudVolume() | KubernetesVolume() | ElasticVolume():
            problems += _volume_problems(configuration)
    return problems


def warnings(configuration: Configuration) -> list[Problem]:
    """Return what is allowed but likely a mistake."""
    return [*_unknown_gpus(configuration), *_reserved_ports(configuration)]


def _levels(configuration: Configuration) -> Iterator[tuple[FieldPath, Model]]:
    """The top level, then each group."""
    yield (), configuration
    for index, group in enumerate(getattr(configuration, "groups", None) or ()):
        yield ("groups", index), group


def _reserved_ports(configuration: Configuration) -> Iterator[Problem]:
    for path, level in _levels(configuration):
        for index, port in enumerate(getattr(level, "ports", ())):
            if port.container_port in RESERVED_PORTS:
                message = "is not forwarded: a job's ports 10000 to 10999 are reserved"
                yield Problem((*path, "ports", index), message)


def _unknown_gpus(configuration: Configuration) -> Iterator[Problem]:
    for path, level in _levels(configuration):
        resources = getattr(level, "resources", None)
        for name in (resources and resources.gpu and resources.gpu.name) or ():
            if suggestion := gpus.suggest(name):
                message = f"unknown model {show(name)}.{suggestion}"
                yield Problem((*path, "resources", "gpu"), message)


def _run_problems(run: BaseRun) -> Iterator[Problem]:
    yield from _env_problems(run)
    if run.working_dir is not None and not run.working_dir.startswith("/"):
        yield Problem(("working_dir",), expected("an absolute path", run.working_dir))
    try:
        shlex.split(run.entrypoint or "")
    except ValueError as error:
        yield Problem(("entrypoint",), f"cannot be split into words: {str(error).lower()}")
    if run.utilization_policy and run.utilization_policy.time_window > _LONGEST_UTILIZATION_WINDOW:
        yield Problem(("utilization_policy", "time_window"), "may be at most 1h")

    if isinstance(run, Task | Service):
        yield from _address_problems(run)
    if isinstance(run, Service):
        yield from _probe_problems(run)


def default_image_problems(run: Configuration) -> Iterator[Problem]:
    """Yield what the default image can't do. It doesn't matter to a job that runs as a process."""
    if isinstance(run, Task | Service) and run.groups:
        for index, group in enumerate(run.groups):
            own = group if isinstance(group, ReplicaGroup) else run
            image, docker = own.image or run.image, own.docker or run.docker
            yield from _image_problems(("groups", index), group.resources, image, docker)
    elif isinstance(run, BaseRun):
        yield from _image_problems((), run.resources, run.image, run.docker)


def _env_problems(configuration: BaseRun | Fleet) -> Iterator[Problem]:
    for name in configuration.env:
        if not name or "=" in name:
            yield Problem(("env", name), expected('a name without "="', name))


def _image_problems(
    path: FieldPath, resources: Resources, image: str | None, docker: bool | None
) -> Iterator[Problem]:
    if image:
        return
    if resources.cpu.arch == "arm":
        yield Problem((*path, "resources", "cpu"), 'the default image is for x86; set "image"')
    gpu = resources.gpu
    if docker or gpu is None or gpu.count.max == 0:
        return
    vendors = {gpu.vendor} if gpu.vendor else {gpus.vendor_of(name) for name in gpu.name or ()}
    for vendor in _VENDORS_WITHOUT_DEFAULT_IMAGE:
        if vendor in vendors:
            message = f'the default image has no support for {vendor}; set "image" or "docker"'
            yield Problem((*path, "resources", "gpu"), message)


def _probe_problems(service: Service) -> Iterator[Problem]:
    probes = service.probes or ()
    if len(probes) > _MOST_PROBES:
        yield Problem(("probes",), f"may have at most {_MOST_PROBES} entries")
    for index, probe in enumerate(probes):
        if (probe.timeout or 0) > _LONGEST_PROBE_TIMEOUT:
            yield Problem(("probes", index, "timeout"), "may be at most 5m")


def _address_problems(run: Task | Service) -> Iterator[Problem]:
    """Check that each `groups[i].nodes[j].IP_ADDRESS` names a job that always exists."""
    if isinstance(run, Task):
        member, sizes = "nodes", run.group_sizes
    else:
        counts = [group.replicas for group in run.groups or (run,)]
        member, sizes = "replicas", [(count.min or 0) if count else 1 for count in counts]

    for path, command in _commands(run):
        for expression in _GROUP_EXPRESSION.findall(command):
            address = _GROUP_ADDRESS.fullmatch(expression)
            if address is None or address[2] != member:
                yield Problem(path, expected(f"groups[i].{member}[j].IP_ADDRESS", expression))
            elif (group := int(address[1])) >= len(sizes):
                yield Problem(path, f"there is no groups[{group}]; they are counted from 0")
            elif int(address[3]) >= sizes[group]:
                sure = f"groups[{group}] is sure to have only {sizes[group]}"
                yield Problem(path, f"{member}[{address[3]}] may not exist: {sure}")


def commands_with_addresses(run: Task | Service) -> Iterator[FieldPath]:
    return (path for path, command in _commands(run) if _GROUP_EXPRESSION.search(command))


def _commands(run: Task | Service) -> Iterator[tuple[FieldPath, str]]:
    for path, level in _levels(run):
        for position, command in enumerate(getattr(level, "commands", ())):
            yield (*path, "commands", position), command


def _fleet_problems(fleet: Fleet) -> Iterator[Problem]:
    yield from _env_problems(fleet)
    if fleet.ssh_config is not None:
        for name in ("nodes", "resources", *OfferFields.model_fields):
            if getattr(fleet, name) is not None:
                yield Problem((name,), 'cannot be combined with "ssh_config"')
        yield from _ssh_problems(fleet.ssh_config)
    elif fleet.nodes is None:
        yield Problem((), 'a fleet needs "nodes" or "ssh_config"')
    elif fleet.env:
        yield Problem(("env",), 'only a fleet with "ssh_config" can have it')


def _ssh_problems(ssh: SshConfig) -> Iterator[Problem]:
    hosts = ssh.resolved_hosts()
    if not hosts:
        yield Problem(("ssh_config", "hosts"), "may not be empty")
    for index in repeats([(host.hostname, host.port or 22, host.proxy_jump) for host in hosts]):
        yield Problem(("ssh_config", "hosts", index), "this host is already listed")

    any_internal_ip = any(host.internal_ip for host in hosts)
    if any_internal_ip and ssh.network:
        yield Problem(("ssh_config", "network"), 'cannot be combined with "internal_ip"')
    for index, host in enumerate(hosts):
        path = ("ssh_config", "hosts", index)
        for login in (host.proxy_jump, host):
            if login and not _HOSTNAME.fullmatch(login.hostname):
                what = 'a name or an address, with "user" and "port" apart'
                yield Problem(path, expected(what, login.hostname))
        if not host.user:
            yield Problem(path, 'needs "user", here or in "ssh_config"')
        if not host.identity_file and not host.ssh_key:
            yield Problem(path, 'needs "identity_file", here or in "ssh_config"')
        if any_internal_ip and not host.internal_ip:
            yield Problem(path, 'needs "internal_ip", since other hosts have one')


def _volume_problems(volume: CloudVolume | KubernetesVolume | ElasticVolume) -> Iterator[Problem]:
    adopted_by = "claim_name" if isinstance(volume, KubernetesVolume) else "volume_id"
    if getattr(volume, adopted_by) is not None:
        if isinstance(volume.auto_cleanup_duration, int):
            yield Problem(("auto_cleanup_duration",), f'cannot be combined with "{adopted_by}"')
    elif not isinstance(volume, ElasticVolume) and volume.size is None:
        yield Problem((), f'a volume needs "size" or "{adopted_by}"')
