"""Who uses the server."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Role(StrEnum):
    """In a project. Each may do all that those before it may."""

    USER = "user"
    MANAGER = "manager"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True, slots=True)
class User:
    id: str
    name: str
    token_hash: str | None
    """None once it is revoked."""
    is_admin: bool
    created_at: datetime
    token_issued_at: datetime
    email: str | None = None
    is_active: bool = True
    startup_token_hash: str | None = None
    """Of the built-in admin: the token that a server was last started with."""
    deleted_at: datetime | None = None
    """The row stays, since runs and events refer to it."""

    @property
    def can_log_in(self) -> bool:
        return self.is_active and self.token_hash is not None


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    owner_id: str
    """Who created it, which gives no rights."""
    created_at: datetime
    is_public: bool = False
    """Any user may join it."""
    deleted_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Member:
    project_id: str
    user_id: str
    role: Role


def hash_token(token: str) -> str:
    """Tokens are long and random, so one fast hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()
