"""What a client submits: a configuration, and the code and files that go with it."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, StringConstraints

from moorage.spec.configuration import RunConfiguration
from moorage.spec.profiles import Profile

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Envelope(BaseModel):
    """What surrounds a configuration. Clients of other versions add fields of their own."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class RepoData(Envelope):
    repo_type: Literal["remote", "virtual"]
    repo_name: str = ""
    repo_branch: str | None = None
    repo_hash: str | None = None
    repo_config_name: str | None = None
    repo_config_email: str | None = None


class FileArchive(Envelope):
    id: UUID
    path: str


class RunSpec(Envelope):
    configuration: RunConfiguration
    run_name: str | None = None
    profile: Profile | None = None
    configuration_path: str | None = None
    repo_id: str | None = None
    repo_data: RepoData | None = None
    repo_code_hash: Sha256 | None = None
    repo_dir: str | None = None
    file_archives: tuple[FileArchive, ...] = ()
    ssh_key_pub: str | None = None

    @property
    def clones_repo(self) -> bool:
        return self.repo_data is not None and self.repo_data.repo_type == "remote"
