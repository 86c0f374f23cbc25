"""The Python interface: a client, and what it does with a project's runs."""

from __future__ import annotations

import builtins
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.errors import ClientError, NotFound
from moorage.client.run import Run
from moorage.client.settings import DEFAULT_PROJECT, Login
from moorage.wire.home import Home
from moorage.wire.runs import FINISHED, RunPlan

if TYPE_CHECKING:
    from moorage.client.submission import GitLogin
    from moorage.spec.profiles import Profile
    from moorage.spec.runs import BaseRun

    Configuration = BaseRun | Mapping[str, Any] | str | os.PathLike[str]


class Client:
    def __init__(self, api: Api) -> None:
        self.project = api.project
        self.runs = Runs(api)
        self.api = api
        """The REST routes, for our own command line. It may change."""

    @classmethod
    def from_config(
        cls,
        project_name: str | None = None,
        server_url: str | None = None,
        user_token: str | None = None,
    ) -> Self:
        """Without a URL, it finds the server as the command line does, or starts one."""
        if server_url is None and user_token is None:
            return cls(Api.from_settings(project_name))
        if server_url is None or user_token is None:
            raise ClientError("Give both server_url and user_token, or neither.")
        connection = Connection(Home(), Login(server_url, user_token))
        return cls(Api(connection, project_name or DEFAULT_PROJECT))


class Runs:
    def __init__(self, api: Api) -> None:
        self._api = api

    def get_run_plan(
        self,
        configuration: Configuration,
        *,
        configuration_path: str | os.PathLike[str] | None = None,
        arguments: Sequence[str] = (),
        profile: Profile | None = None,
        git_login: GitLogin | None = None,
        max_offers: int | None = None,
        full_offers: bool = False,
        unallocated_resources: bool = False,
    ) -> RunPlan:
        """Upload its files, and say what applying it would do.

        Relative paths start beside the file, or beside `configuration_path`, or else here.
        """
        # Reading runs doesn't pay for loading the format.
        from moorage.client.submission import as_run, prepare_run

        if isinstance(configuration, str | os.PathLike):
            configuration_path = configuration
        spec = prepare_run(
            self._api,
            as_run(configuration),
            path=configuration_path,
            arguments=arguments,
            profile=profile,
            git_login=git_login,
        )
        listing = {"full_offers": full_offers, "unallocated_resources": unallocated_resources}
        return self._api.get_plan(spec, max_offers=max_offers, **listing)

    def apply_plan(self, run_plan: RunPlan, *, restart: bool = False) -> Run:
        """Submit it, or update the active run of its name. With `restart`, stop that first."""
        active = run_plan["current_resource"]
        if restart and active and active["status"] not in FINISHED:
            earlier = Run(self._api, active)
            earlier.stop()
            earlier.wait()
        return Run(self._api, self._api.apply_plan(run_plan))

    def apply_configuration(self, configuration: Configuration, *, restart: bool = False) -> Run:
        return self.apply_plan(self.get_run_plan(configuration), restart=restart)

    def list(self, all: bool = False, limit: int | None = None) -> builtins.list[Run]:
        """The unfinished runs, or `all`. Newest first. A sweep stands for its members."""
        return [
            Run(self._api, run) for run in self._api.list_runs(only_active=not all, limit=limit)
        ]

    def get(self, run_name: str) -> Run | None:
        try:
            return self[run_name]
        except NotFound:
            return None

    def __getitem__(self, run_name: str) -> Run:
        """The latest of that name. Raises `NotFound`."""
        return Run(self._api, self._api.get_run(run_name))
