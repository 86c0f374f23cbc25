"""A private authority, and a certificate that it has issued for `localhost` alone."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificates(folder):
    """ca.pem, cert.pem and key.pem; ca-key.pem, and the key with a passphrase as locked.pem."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("authority", "localhost")}
    names = {name: x509.Name.from_rfc4514_string(f"CN={name}") for name in keys}
    extensions = {
        "ca.pem": ("authority", x509.BasicConstraints(ca=True, path_length=None)),
        "cert.pem": ("localhost", x509.SubjectAlternativeName([x509.DNSName("localhost")])),
    }
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    for file, (name, extension) in extensions.items():
        public, serial = keys[name].public_key(), x509.random_serial_number()
        draft = x509.CertificateBuilder(
            names["authority"], names[name], public, serial, now - day, now + day
        ).add_extension(extension, critical=True)
        (folder / file).write_bytes(
            draft.sign(keys["authority"], hashes.SHA256()).public_bytes(pem)
        )
    for file, name, lock in (
        ("key.pem", "localhost", serialization.NoEncryption()),
        ("ca-key.pem", "authority", serialization.NoEncryption()),
        ("locked.pem", "localhost", serialization.BestAvailableEncryption(b"hush")),
    ):
        key = keys[name].private_bytes(pem, serialization.PrivateFormat.PKCS8, lock)
        (folder / file).write_bytes(key)
