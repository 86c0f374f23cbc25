"""Code and files that go with a run."""

from typing_extensions import TypedDict

MAX_UPLOAD_BYTES = 2 * 1024**2


class Archive(TypedDict):
    id: str
    hash: str


class RepoInfo(TypedDict):
    repo_type: str
    repo_name: str


class RepoCreds(TypedDict):
    clone_url: str
    private_key: str | None
    oauth_token: str | None


class Repo(TypedDict):
    repo_id: str
    repo_info: RepoInfo
    repo_creds: RepoCreds | None
