"""Who uses the server."""

import hashlib
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class User:
    id: str
    name: str
    token_hash: str
    is_admin: bool
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    owner_id: str
    created_at: datetime


def hash_token(token: str) -> str:
    """Tokens are long and random, so one fast hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()
