"""The stock dstack client, from the virtual environment that `make test LABS=1` installs."""

from pathlib import Path

PEER = Path(__file__).parents[2] / ".peer" / "bin"


def peer_environment(user_home, url, token):
    # The client asks the internet for a newer version unless it seems to have done so today.
    last_check = user_home / ".cache/.dstack/cli/last_check"
    last_check.parent.mkdir(parents=True, exist_ok=True)
    last_check.touch()
    return {
        "HOME": str(user_home),
        "DSTACK_SERVER_URL": url,
        "DSTACK_TOKEN": token,
        "DSTACK_PROJECT": "main",
        "COLUMNS": "200",
        # Whatever else it might try to fetch goes to a closed port on loopback.
        "HTTPS_PROXY": "http://127.0.0.1:9",
    }
