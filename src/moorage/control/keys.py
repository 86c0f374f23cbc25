"""SSH keys that follow from the vault's, so that a restarted server has the same."""

from moorage.backends.executor import KeyPair
from moorage.store.vault import Vault


def key_pair(purpose: str, vault: Vault) -> KeyPair:
    # Loaded only now, as in the vault.
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.from_private_bytes(vault.derive(purpose))
    encodings = serialization.Encoding
    public = key.public_key().public_bytes(encodings.OpenSSH, serialization.PublicFormat.OpenSSH)
    private = key.private_bytes(
        encodings.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    return KeyPair(public.decode(), private.decode())
