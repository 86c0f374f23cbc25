"""Encryption of the credentials that the database holds."""

import base64
import hmac
import os
from pathlib import Path

from moorage.store.errors import StoreError
from moorage.store.files import write_durably

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM, under a key that lies beside the database and not in it.

    The library is loaded on first use, which spares 6MB to a server that has nothing to hide.
    """

    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            write_durably(key_file, base64.b64encode(os.urandom(_KEY_BYTES)))
        self._key_file = key_file
        try:
            self._key = base64.b64decode(key_file.read_bytes())
        except ValueError:
            self._key = b""
        if len(self._key) != _KEY_BYTES:
            raise StoreError(f"{key_file} is damaged. Put back the one from a backup")

    def seal(self, text: str) -> str:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = AESGCM(self._key).encrypt(nonce, text.encode(), None)
        return base64.b64encode(nonce + ciphertext).decode()

    def open(self, sealed: str) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        data = base64.b64decode(sealed)
        nonce, ciphertext = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
        try:
            return AESGCM(self._key).decrypt(nonce, ciphertext, None).decode()
        except InvalidTag:
            raise StoreError(
                f"a stored credential was encrypted with another key than {self._key_file}"
            ) from None

    def derive(self, purpose: str) -> bytes:
        """32 secret bytes that are the same after a restart, and need no storing."""
        return hmac.digest(self._key, purpose.encode(), "sha256")
