"""Routes for the repos and files that go with runs."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from moorage.control import repos
from moorage.control.control import Control
from moorage.control.errors import NotFound, Refused
from moorage.model.account import User
from moorage.model.repo import Repo, RepoAccess
from moorage.model.run_spec import Envelope
from moorage.server.api.context import Body, TheCaller, TheControl, TheUser, reply
from moorage.spec.errors import show
from moorage.store.uploads import upload_id
from moorage.wire import uploads as wire
from moorage.wire.uploads import MAX_UPLOAD_BYTES

router = APIRouter()

RepoId = Annotated[str, Field(min_length=1, max_length=200)]


class RepoInfo(Envelope):
    repo_type: Literal["remote", "virtual"]
    repo_name: str = ""


class RepoCreds(Envelope):
    clone_url: str
    private_key: str | None = None
    oauth_token: str | None = None


class InitRepo(Body):
    repo_id: RepoId
    repo_info: RepoInfo
    repo_creds: RepoCreds | None = None


class GetRepo(Body):
    repo_id: RepoId
    include_creds: bool


@router.post("/api/project/{project}/repos/init")
async def init_repo(body: InitRepo, control: TheControl, caller: TheCaller) -> None:
    creds, info = body.repo_creds, body.repo_info
    sealed = repos.seal(RepoAccess(**dict(creds)), control.store.vault) if creds else None
    ids = (caller.project.id, caller.user.id, body.repo_id)
    await control.writer.write(
        repos.save, caller, Repo(*ids, info.repo_type, info.repo_name, sealed)
    )


@router.post("/api/project/{project}/repos/get", response_model=wire.Repo)
async def get_repo(body: GetRepo, control: TheControl, caller: TheCaller) -> Response:
    """A repo as the caller initialized it. Nobody sees another's credentials."""
    repo = control.state.repos.get((caller.project.id, caller.user.id, body.repo_id))
    if repo is None:
        raise NotFound(f"There is no repo {show(body.repo_id)}.")
    access = repos.access_to(repo, control.store.vault) if body.include_creds else None
    info = {"repo_type": repo.repo_type, "repo_name": repo.name}
    return reply({"repo_id": repo.repo_id, "repo_info": info, "repo_creds": access})


@router.post("/api/project/{project}/repos/upload_code")
async def upload_code(file: UploadFile, control: TheControl, caller: TheCaller) -> None:
    await _save(file, control, caller.user)


@router.post("/api/files/upload_archive", response_model=wire.Archive)
async def upload_archive(file: UploadFile, control: TheControl, user: TheUser) -> Response:
    sha256 = await _save(file, control, user)
    return reply(wire.Archive(id=str(upload_id(sha256)), hash=sha256))


async def _save(file: UploadFile, control: Control, user: User) -> str:
    data = await file.read(MAX_UPLOAD_BYTES + 1)
    if len(data) > MAX_UPLOAD_BYTES:
        raise Refused(f"An upload may be at most {MAX_UPLOAD_BYTES // 1024**2}MB.")
    control.space.require_room_for_new_work()
    return await asyncio.to_thread(control.store.uploads.save, user.id, data)
