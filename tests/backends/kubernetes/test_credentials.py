import asyncio
import json

import psutil
import pytest

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.credentials import Credentials
from moorage.backends.kubernetes.kubeconfig import Access, Plugin


def access(**fields):
    return Access("http://cluster.invalid", "ml", **fields)


def plugin(script, command="sh", **env):
    return access(plugin=Plugin(command, ("-c", script), env, "client.authentication.k8s.io/v1"))


def counting(tmp_path, **status):
    """Its token is the number of times that it has run."""
    printed = json.dumps({"status": {"token": "%s", **status}})
    script = 'echo "$KUBERNETES_EXEC_INFO" >>"$RUNS"; printf "$PRINTED" $(wc -l <"$RUNS")'
    return Credentials(plugin(script, RUNS=f"{tmp_path}/runs", PRINTED=printed))


FAULTS = {
    "a plugin that fails": (
        plugin("echo secret; echo secret >&2; exit 3"),
        'The credential plugin "sh" exited with status 3. Run it as the server\'s user to see why.',
    ),
    "a plugin that is missing": (
        plugin("", "no-such-plugin"),
        'The credential plugin "no-such-plugin" can\'t be started: No such file or directory.',
    ),
    "a plugin that prints something else": (
        plugin("echo secret"),
        'The credential plugin "sh" printed neither a token nor a certificate.',
    ),
    "a token of two lines": (
        access(token="sec\nret"),
        "The cluster's token has characters that a token can't have.",
    ),
    "a bad authority": (
        access(authority=b"junk"),
        "The cluster's certificate authority is not a PEM certificate.",
    ),
    "a bad certificate": (
        access(certificate=b"junk", key=b"secret"),
        "The client certificate and its key are not a pair of unencrypted PEM files.",
    ),
}


@pytest.mark.parametrize(("given", "expected"), FAULTS.values(), ids=list(FAULTS))
async def test_faults(given, expected):
    with pytest.raises(Unreachable) as raised:
        await Credentials(given).current()
    assert str(raised.value) == expected


async def test_a_plugin_runs_once_for_all_until_its_token_is_refused(tmp_path):
    credentials = counting(tmp_path)
    first, second = await asyncio.gather(credentials.current(), credentials.current())
    assert (first.token, second.token) == ("1", "1")
    assert json.loads((tmp_path / "runs").read_text())["spec"] == {"interactive": False}
    for stale in (first, second):
        credentials.refused(stale)
        assert (await credentials.current()).token == "2"


async def test_a_plugin_runs_again_when_its_token_has_expired(tmp_path):
    credentials = counting(tmp_path, expirationTimestamp="2001-01-01T00:00:00Z")
    assert [(await credentials.current()).token for _ in range(2)] == ["1", "2"]


async def test_a_hung_plugin_is_ended():
    before = set(psutil.Process().children())
    credentials = Credentials(plugin("sleep 600"), plugin_patience_seconds=0.1)
    with pytest.raises(Unreachable, match=r'"sh" did not finish in 0\.1s'):
        await credentials.current()
    assert set(psutil.Process().children()) <= before
