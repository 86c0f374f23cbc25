"""The server's certificate and key."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from moorage.server.errors import StartupError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Tls:
    context: ssl.SSLContext
    certificate: bytes
    """The server's own in PEM, without its chain."""


def load_tls(certificate_file: Path, key_file: Path) -> Tls:
    if not (certificate := _CERTIFICATE.search(_read(certificate_file, "certificate"))):
        raise StartupError(f"{certificate_file} holds no certificate in PEM.")
    if b"PRIVATE KEY-----" not in _read(key_file, "key"):
        raise StartupError(f"{key_file} holds no private key in PEM.")

    def refuse_to_prompt() -> NoReturn:
        raise StartupError(f"The key in {key_file} has a passphrase. Give one without.")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate_file, key_file, refuse_to_prompt)
    except ssl.SSLError as error:
        cause = (error.reason or "one of them is damaged").lower().replace("_", " ")
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = "the key is not that of the first certificate"
        raise StartupError(f"Cannot use {certificate_file} with {key_file}: {cause}.") from None
    return Tls(context, certificate[0] + b"\n")


def _read(file: Path, what: str) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise StartupError(f"Cannot read the TLS {what} {file}: {error.strerror}.") from None
