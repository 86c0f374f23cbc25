"""From a configuration on this machine to a run spec that a server can use."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moorage.client.api import Api
from moorage.client.archives import pack
from moorage.client.errors import NotFound, Refused
from moorage.client.git import Snapshot, snapshot
from moorage.client.problems import refusal, resolve_env
from moorage.spec.configuration import CONFIGURATION, parse_configuration
from moorage.spec.document import read_document
from moorage.spec.errors import Problems, SpecError
from moorage.spec.filling import fill_in
from moorage.spec.mounts import Repo
from moorage.spec.profiles import Profile
from moorage.spec.runs import BaseRun
from moorage.spec.validation import validate
from moorage.wire.errors import FieldProblem
from moorage.wire.repos import repo_id_of, repo_name_of
from moorage.wire.runs import RunSpec


@dataclass(frozen=True, slots=True)
class GitLogin:
    """Given on purpose: we never send a credential that we merely found."""

    token: str | None = None
    private_key: str | None = None


def as_run(given: BaseRun | Mapping[str, Any] | str | os.PathLike[str]) -> BaseRun:
    """From a file's path, or from what a file would hold. Raises `Refused`."""
    if isinstance(given, BaseRun):
        return given
    try:
        if isinstance(given, Mapping):
            configuration = validate(CONFIGURATION, dict(given))
        else:
            configuration = parse_configuration(read_document(os.fspath(given)))
    except SpecError as error:
        found = [FieldProblem(path=list(p.path), message=p.message) for p in error.problems]
        raise Refused(str(error), found) from None
    if not isinstance(configuration, BaseRun):
        raise Refused(f"A {configuration.type} is not a run. Apply it with the command line.")
    return configuration


def prepare_run(
    api: Api,
    configuration: BaseRun,
    *,
    path: str | os.PathLike[str] | None = None,
    arguments: Sequence[str] = (),
    profile: Profile | None = None,
    git_login: GitLogin | None = None,
    upcoming: Mapping[str, Sequence[str]] | None = None,
) -> RunSpec:
    """Fill in what only this machine knows, and upload the files and local changes.

    Relative paths start beside `path`, or else here. Raises `Refused`, before any upload, with all
    that is wrong. `upcoming` names the runs, fleets and volumes that will be applied first.
    """
    problems, folder = Problems(), Path(path or "here").absolute().parent
    data = configuration.model_dump(mode="json")
    data["env"] = resolve_env(configuration.env, problems)
    problems += fill_in(data, arguments, os.environ)
    tars, checkout = [], None
    for index, file in enumerate(configuration.files):
        with problems.blaming("files", index):
            tars.append(pack(folder / os.path.expanduser(file.local_path)))
    for repo in configuration.repos:
        with problems.blaming("repos", 0):
            checkout = _snapshot(repo, folder)
    if problems:
        raise refusal(problems, _objections(api, data, upcoming or {}))

    spec: RunSpec = {"run_name": configuration.name, "configuration": data}
    spec["file_archives"] = [
        {"id": api.upload_archive(tar)["id"], "path": file.path}
        for file, tar in zip(configuration.files, tars, strict=True)
    ]
    spec["profile"] = profile and profile.model_dump(mode="json")
    if path:
        spec["configuration_path"] = os.fsencode(path).decode(errors="replace")
    if checkout:
        spec |= _send_repo(api, checkout, git_login) | {"repo_dir": configuration.repos[0].path}
    return spec


def _objections(
    api: Api, data: dict[str, Any], upcoming: Mapping[str, Sequence[str]]
) -> Sequence[FieldProblem]:
    """The server's, so that one round of edits is enough."""
    try:
        api.check_run({"configuration": data | {"files": [], "repos": []}}, **upcoming)
    except Refused as error:
        return error.problems
    return ()


def _snapshot(repo: Repo, folder: Path) -> Snapshot:
    if repo.url:
        return Snapshot(repo_name_of(repo.url), repo.url, repo.branch, repo.hash)
    return snapshot(folder / os.path.expanduser(repo.local_path or ""), repo.hash or repo.branch)


def _send_repo(api: Api, checkout: Snapshot, login: GitLogin | None) -> RunSpec:
    repo_id = repo_id_of(checkout.url or checkout.name)
    # Initializing it again would drop the login that an earlier run gave.
    if login or not _is_known(api, repo_id):
        login = login or GitLogin()
        api.init_repo(
            {
                "repo_id": repo_id,
                "repo_info": {"repo_type": "remote", "repo_name": checkout.name},
                "repo_creds": (
                    {
                        "clone_url": checkout.url,
                        "private_key": login.private_key,
                        "oauth_token": login.token,
                    }
                    if checkout.url
                    else None
                ),
            }
        )
    if checkout.patch:
        api.upload_code(repo_id, checkout.patch)
    return {
        "repo_id": repo_id,
        "repo_code_hash": hashlib.sha256(checkout.patch).hexdigest() if checkout.patch else None,
        "repo_data": {
            "repo_type": "remote",
            "repo_name": checkout.name,
            "repo_branch": checkout.branch,
            "repo_hash": checkout.commit,
            "repo_config_name": checkout.author_name,
            "repo_config_email": checkout.author_email,
        },
    }


def _is_known(api: Api, repo_id: str) -> bool:
    try:
        api.get_repo(repo_id)
    except NotFound:
        return False
    return True
