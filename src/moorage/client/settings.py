"""Which server and project to use."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from moorage.client.errors import ClientError
from moorage.client.files import replace_file
from moorage.wire.home import Home

DEFAULT_PROJECT = "main"


class Login(NamedTuple):
    url: str
    token: str


def choose_project(home: Home, wanted: str | None) -> tuple[str, Login | None]:
    """The project's name, and its server unless that is the one in `home`."""
    wanted = wanted or os.environ.get("MOORAGE_PROJECT")
    if url := os.environ.get("MOORAGE_SERVER_URL"):
        if not (token := os.environ.get("MOORAGE_TOKEN")):
            raise ClientError("MOORAGE_SERVER_URL is set, so MOORAGE_TOKEN must be too.")
        return wanted or DEFAULT_PROJECT, Login(url, token)

    projects, default = read_projects(home)
    if not projects:
        return wanted or DEFAULT_PROJECT, None
    name = wanted or default
    if name is None or name not in projects:
        lack = f'no project "{name}"' if name else "no default project"
        raise ClientError(
            f"{home.client_settings} has {lack}. Choose with --project: {', '.join(projects)}."
        )
    return name, projects[name]


def read_projects(home: Home) -> tuple[dict[str, Login], str | None]:
    """Each project's login, and the name of the default one."""
    try:
        entries = _read(home).get("projects") or []
        projects = {str(e["name"]): Login(str(e["url"]), str(e["token"])) for e in entries}
    except (AttributeError, KeyError, TypeError):
        raise _malformed(home) from None
    defaults = [entry for entry in entries if entry.get("default") or len(entries) == 1]
    return projects, str(defaults[0]["name"]) if defaults else None


def write_projects(home: Home, projects: Mapping[str, Login], default: str | None) -> None:
    """The file's other keys stay, and its comments don't."""
    import yaml

    entries = [
        {"name": name, **login._asdict(), "default": name == default}
        for name, login in projects.items()
    ]
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    text = yaml.safe_dump(_read(home) | {"projects": entries}, sort_keys=False)
    replace_file(home.client_settings, text.encode())


def replace_token(home: Home, old: str, new: str) -> list[Path]:
    """Wherever this home keeps it. Returns those files."""
    files = []
    projects, default = read_projects(home)
    if stale := [name for name, login in projects.items() if login.token == old]:
        renewed = {name: projects[name]._replace(token=new) for name in stale}
        write_projects(home, projects | renewed, default)
        files.append(home.client_settings)
    if home.token.exists() and home.token.read_text().strip() == old:
        home.token.write_text(new)  # In place, since it must stay the server's user's.
        files.append(home.token)
    return files


def _read(home: Home) -> Any:
    path = home.client_settings
    if not path.exists():
        return {}
    # Only those who have the file pay for loading YAML.
    import yaml

    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ClientError(f"{path}:{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise _malformed(home) from None


def _malformed(home: Home) -> ClientError:
    return ClientError(f"{home.client_settings}: projects: expected a list of name, url and token")
