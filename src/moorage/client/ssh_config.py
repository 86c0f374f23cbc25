"""The file in `MOORAGE_HOME` that makes `ssh RUN` work, and the line that includes it."""

import fcntl
import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from moorage.client.api import Api
from moorage.client.errors import ClientError
from moorage.client.files import replace_file
from moorage.wire.home import Home
from moorage.wire.runs import Run
from moorage.wire.sessions import ssh_user

_HEADING = "# Moorage rewrites this file.\n"
_SECTION = "\n# Project "
_WORD = re.compile(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]*")


def config_file(home: Home) -> Path:
    return home.ssh / "config"


def users_config_file() -> Path:
    return Path.home() / ".ssh" / "config"


def include_line(home: Home) -> str:
    return f"Include {_quoted(config_file(home))}"


def is_included(home: Home) -> bool:
    try:
        lines = users_config_file().read_text(errors="replace").splitlines()
    except OSError:
        return False
    return includes(lines, config_file(home))


def includes(lines: Iterable[str], file: Path) -> bool:
    """For every host: below a `Host` or `Match` line, an `Include` counts only for what fits."""
    is_for_all = True
    for line in lines:
        try:
            keyword, *values = shlex.split(re.sub(r"^(\s*\w+)\s*=", r"\1 ", line), comments=True)
        except ValueError:
            continue
        if keyword.lower() in ("host", "match"):
            is_for_all = values in (["*"], ["all"])
        elif keyword.lower() == "include" and is_for_all:
            # A relative path starts beside the user's file.
            paths = (users_config_file().parent / os.path.expanduser(each) for each in values)
            if os.path.realpath(file) in map(os.path.realpath, paths):
                return True
    return False


def include(home: Home) -> None:
    """At the top, since below a `Host` line it would count for that host only."""
    path = users_config_file()
    path.parent.mkdir(mode=0o700, exist_ok=True)
    before, mode = (path.read_bytes(), path.stat().st_mode) if path.exists() else (b"", 0o600)
    replace_file(path, os.fsencode(include_line(home)) + b"\n\n" + before, mode)


def write_hosts(api: Api, home: Home) -> list[str]:
    """Give each unfinished run of the project a host, and drop the others. Returns the hosts.

    Other projects and servers keep theirs. Where names clash, the one written last wins.
    """
    access = api.get_ssh_access()
    algorithm, _, key = access["host_key"].partition(" ")
    # The URL of a server may change, and its key does not.
    server = "moorage-" + hashlib.sha256(key.encode()).hexdigest()[:12]
    identity, known_hosts = home.ssh / f"{server}.key", home.ssh / f"{server}.known_hosts"
    title = f"{_word(api.project)} of {server}\n"
    shared = {
        "HostName": _word(access["hostname"]),
        "Port": int(access["port"]),
        "IdentityFile": _quoted(identity).replace("%", "%%"),
        "IdentitiesOnly": "yes",
        "HostKeyAlias": server,
        "UserKnownHostsFile": _quoted(known_hosts).replace("%", "%%"),
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
        "ServerAliveInterval": 30,
    }
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.ssh.mkdir(mode=0o700, exist_ok=True)
    with (home.ssh / "lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = api.list_runs(only_active=True, include_members=True)
        users = dict(host for run in runs if not run["sweep"] for host in _hosts_of(run))
        section = title + "".join(f"Host {_word(h)}\n  User {_word(u)}\n" for h, u in users.items())
        if users:
            settings = "".join(f"  {name} {value}\n" for name, value in shared.items())
            section += f"Host {' '.join(users)}\n{settings}"
        file = config_file(home)
        sections = os.fsdecode(file.read_bytes()).split(_SECTION)[1:] if file.exists() else []
        others = [each for each in sections if not each.startswith(title)]
        replace_file(identity, access["private_key"].encode())
        replace_file(known_hosts, f"{server} {algorithm} {key}\n".encode())
        replace_file(file, os.fsencode(_SECTION.join([_HEADING, section, *others])))
    return list(users)


def _hosts_of(run: Run) -> Iterator[tuple[str, str]]:
    project, name = run["project_name"], run["run_spec"]["run_name"]
    yield name, ssh_user(project, name)
    for spec in (job["job_spec"] for job in run["jobs"] if len(run["jobs"]) > 1):
        yield spec["job_name"], ssh_user(project, name, (spec["job_num"], spec["replica_num"]))


def _word(text: str) -> str:
    """A server must not be able to add a line, such as a command for ssh to run."""
    if not _WORD.fullmatch(text):
        raise ClientError(f"{text!r} cannot stand in SSH settings.")
    return text


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
