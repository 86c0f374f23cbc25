"""The endpoint's host key, and each user's key. None of them is stored."""

from functools import cached_property

from moorage.backends.executor import KeyPair
from moorage.control.keys import key_pair
from moorage.model.account import User
from moorage.store.vault import Vault


class Keys:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._of_users: dict[str, KeyPair] = {}

    @cached_property
    def host(self) -> KeyPair:
        return key_pair("ssh endpoint", self._vault)

    def of(self, user: User) -> KeyPair:
        """It follows from the token, so revoking that revokes the key."""
        purpose = f"ssh user {user.id} {user.token_hash}"
        if purpose not in self._of_users:
            self._of_users[purpose] = key_pair(purpose, self._vault)
        return self._of_users[purpose]
