import pytest

from moorage.control.policy import Policy
from moorage.server.errors import StartupError
from moorage.server.settings import read_settings_file

SETTINGS = {
    "sizes": (
        "log_quota: 10MB\nmin_free_disk: 2GB",
        {"log_quota": 10 * 2**20, "min_free_disk": 2**31},
    ),
    "times": (
        "log_retention: 1d\nevent_retention: 1w",
        {"log_retention": 86400, "event_retention": 604800},
    ),
    "off": ("log_quota: off\nupload_retention: off", {"log_quota": None, "upload_retention": None}),
    "proxies": (
        "trusted_proxies: [10.1.2.3/8, '::1']",
        {"trusted_proxies": ("10.0.0.0/8", "::1/128")},
    ),
}
MISTAKES = {
    "a proxy's name": (
        "trusted_proxies: [lb]",
        r"trusted_proxies\[0\]: expected an address or a network",
    ),
    "no output at all": ("log_quota: 0", "log_quota: expected at least 1MB, or off"),
    "no size": ("log_quota: lots", "log_quota: expected a size"),
    "no time": ("log_retention: 0", "log_retention: expected at least 1s, or off"),
    "no time to read a plan": ("upload_retention: 5m", "upload_retention: expected at least 1h"),
}


@pytest.mark.parametrize(("text", "fields"), SETTINGS.values(), ids=list(SETTINGS))
def test_they_are_read(tmp_path, text, fields):
    (file := tmp_path / "config.yml").write_text(text)
    assert read_settings_file(file) == (Policy(**fields), {})


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake(tmp_path, text, message):
    (file := tmp_path / "config.yml").write_text(text)
    with pytest.raises(StartupError, match=message):
        read_settings_file(file)
