"""The proxy's keys in the server's `config.yml`."""

import pytest

from moorage.control.policy import Policy
from moorage.server.errors import StartupError
from moorage.server.settings import read_settings_file

NO_DOMAIN = "proxy_domain: expected a domain with no scheme, port or wildcard"
MISTAKES = {
    "a URL": ("proxy_domain: https://apps.test", NO_DOMAIN),
    "a port": ("proxy_domain: apps.test:80", NO_DOMAIN),
    "a wildcard": ("proxy_domain: '*.apps.test'", NO_DOMAIN),
    "the end of an address": ("proxy_domain: 0.0.1", NO_DOMAIN),
    "no time to wake": ("wake_timeout: 0", "wake_timeout: expected at least 1s, got 0s"),
}


def test_both_are_read(tmp_path):
    (file := tmp_path / "config.yml").write_text("proxy_domain: Apps.test\nwake_timeout: 2m\n")
    assert read_settings_file(file) == (Policy(proxy_domain="apps.test", wake_timeout=120), {})


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake(tmp_path, text, message):
    (file := tmp_path / "config.yml").write_text(text)
    with pytest.raises(StartupError, match=message):
        read_settings_file(file)
