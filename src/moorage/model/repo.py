"""How one user's jobs reach a Git repository."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Repo:
    project_id: str
    user_id: str
    repo_id: str
    """Chosen by the client."""
    repo_type: str
    name: str
    sealed_access: str | None
    """An encrypted `RepoAccess`. None where there is nothing to clone."""


@dataclass(frozen=True, slots=True)
class RepoAccess:
    clone_url: str
    private_key: str | None = None
    oauth_token: str | None = None
