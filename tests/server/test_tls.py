from contextlib import chdir
from pathlib import Path

import pytest

from moorage.server.errors import StartupError
from moorage.server.tls import load_tls
from tests.support.certificates import write_certificates

MISTAKES = {
    "no certificate": (
        "none",
        "key.pem",
        "Cannot read the TLS certificate none: No such file or directory.",
    ),
    "a folder for a key": ("cert.pem", ".", "Cannot read the TLS key .: Is a directory."),
    "the two swapped": ("key.pem", "cert.pem", "key.pem holds no certificate in PEM."),
    "no key": ("cert.pem", "cert.pem", "cert.pem holds no private key in PEM."),
    "a passphrase": (
        "cert.pem",
        "locked.pem",
        "The key in locked.pem has a passphrase. Give one without.",
    ),
    "another's key": (
        "cert.pem",
        "ca-key.pem",
        "Cannot use cert.pem with ca-key.pem: the key is not that of the first certificate.",
    ),
    "a damaged certificate": (
        "torn.pem",
        "key.pem",
        "Cannot use torn.pem with key.pem: one of them is damaged.",
    ),
}


@pytest.mark.parametrize(("certificate", "key", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_bad_file_is_named(tmp_path, certificate, key, message):
    write_certificates(tmp_path)
    lines = (tmp_path / "cert.pem").read_text().splitlines(keepends=True)
    (tmp_path / "torn.pem").write_text("".join(lines[:2] + lines[3:]))
    with chdir(tmp_path), pytest.raises(StartupError) as caught:
        load_tls(Path(certificate), Path(key))
    assert str(caught.value) == message


def test_of_one_file_with_everything_only_the_own_certificate_is_passed_on(tmp_path):
    write_certificates(tmp_path)
    parts = [(tmp_path / name).read_bytes() for name in ("key.pem", "cert.pem", "ca.pem")]
    (whole := tmp_path / "whole.pem").write_bytes(b"".join(parts))
    assert load_tls(whole, whole).certificate == parts[1]
