"""Which server and project to use."""

import os
from typing import NamedTuple

from moorage.client.errors import ClientError
from moorage.wire.home import Home

_DEFAULT_PROJECT = "main"


class Login(NamedTuple):
    url: str
    token: str


def choose_project(home: Home, wanted: str | None) -> tuple[str, Login | None]:
    """The project's name, and its server unless that is the one in `home`."""
    wanted = wanted or os.environ.get("MOORAGE_PROJECT")
    if url := os.environ.get("MOORAGE_SERVER_URL"):
        if not (token := os.environ.get("MOORAGE_TOKEN")):
            raise ClientError("MOORAGE_SERVER_URL is set, so MOORAGE_TOKEN must be too.")
        return wanted or _DEFAULT_PROJECT, Login(url, token)

    projects, default = _read_projects(home) if home.client_settings.exists() else ({}, None)
    if not projects:
        return wanted or _DEFAULT_PROJECT, None
    name = wanted or default
    if name is None or name not in projects:
        lack = f'no project "{name}"' if name else "no default project"
        raise ClientError(
            f"{home.client_settings} has {lack}. Choose with --project: {', '.join(projects)}."
        )
    return name, projects[name]


def _read_projects(home: Home) -> tuple[dict[str, Login], str | None]:
    # Only those who have the file pay for loading YAML.
    import yaml

    path = home.client_settings
    try:
        entries = (yaml.safe_load(path.read_bytes()) or {}).get("projects") or []
        projects = {str(e["name"]): Login(str(e["url"]), str(e["token"])) for e in entries}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ClientError(f"{path}:{line}: {error.problem}") from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise ClientError(f"{path}: projects: expected a list of name, url and token") from None
    defaults = [entry for entry in entries if entry.get("default") or len(entries) == 1]
    return projects, str(defaults[0]["name"]) if defaults else None
