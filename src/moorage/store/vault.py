"""Encryption of the credentials that the database holds."""

import base64
import hmac
import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from moorage.store.errors import StoreError
from moorage.store.files import write_durably

_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM, under a key that lies beside the database and not in it."""

    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            write_durably(key_file, base64.b64encode(AESGCM.generate_key(256)))
        self._key_file = key_file
        self._key = base64.b64decode(key_file.read_bytes())
        self._cipher = AESGCM(self._key)

    def seal(self, text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, text.encode(), None)).decode()

    def open(self, sealed: str) -> str:
        data = base64.b64decode(sealed)
        try:
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None).decode()
        except InvalidTag:
            raise StoreError(
                f"a stored credential was encrypted with another key than {self._key_file}"
            ) from None

    def derive(self, purpose: str) -> bytes:
        """32 secret bytes that are the same after a restart, and need no storing."""
        return hmac.digest(self._key, purpose.encode(), "sha256")
