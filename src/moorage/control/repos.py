"""Keeping the way to each user's repos."""

import json
from dataclasses import asdict

from moorage.control.access import require_member
from moorage.control.runs import Caller
from moorage.control.transaction import Transaction
from moorage.model.repo import Repo, RepoAccess
from moorage.store.vault import Vault


def save(tx: Transaction, caller: Caller, repo: Repo) -> None:
    require_member(tx.state, caller.user, caller.project)
    if known := tx.state.repos.get((repo.project_id, repo.user_id, repo.repo_id)):
        tx.replace(known, repo)
    else:
        tx.add(repo)


def seal(access: RepoAccess, vault: Vault) -> str:
    return vault.seal(json.dumps(asdict(access)))


def access_to(repo: Repo, vault: Vault) -> RepoAccess | None:
    return RepoAccess(**json.loads(vault.open(repo.sealed_access))) if repo.sealed_access else None
