"""Calls to EC2, each on a thread. boto3 is imported by the first."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast

from moorage.backends.aws import errors
from moorage.backends.aws.settings import AwsSettings
from moorage.backends.price_list import missing_extra
from moorage.backends.provider import CloudFault, CloudRefusal, Scope
from moorage.spec.errors import did_you_mean

T = TypeVar("T")
Json = dict[str, Any]

# Users' tags can't have a colon in the key, so they never clash with these.
INSTALLATION = "moorage:installation"
TOKEN = "moorage:token"
GROUP = "moorage:group"
USER = "moorage:user"

_CALLS_AT_ONCE = 32
_WAIT_SECONDS = 60


class Ec2:
    def __init__(self, settings: AwsSettings, installation_id: str) -> None:
        self.settings = settings
        self.installation_id = installation_id
        self.ours = {f"tag:{INSTALLATION}": installation_id}
        """The filter for what this installation has made."""
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._lock = threading.Lock()
        self._session: Any = None
        self._clients: dict[str | None, Any] = {}

    async def call(self, region: str | None, action: str, **parameters: Any) -> Json:
        """With every page. No region means boto3's default one."""
        result: Future[Json] = Future()

        def work() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(self._call(region, action, parameters))
                except Exception as error:
                    result.set_exception(error)

        async with self._slots:
            # A pool's threads would keep a stopped server alive until AWS had answered them.
            threading.Thread(target=work, name=action, daemon=True).start()
            return await asyncio.wrap_future(result)

    async def find(
        self, region: str, action: str, filters: Mapping[str, str], **parameters: Any
    ) -> list[Json]:
        """The one list that a `Describe` action answers with."""
        listed = [{"Name": name, "Values": [value]} for name, value in filters.items()]
        answer = await self.call(region, action, Filters=listed, **parameters)
        return next((value for value in answer.values() if isinstance(value, list)), [])

    def tagging(
        self, kinds: list[str], own: Mapping[str, str], asked: Mapping[str, str] | None = None
    ) -> list[Json]:
        tags = {**(asked or {}), **self.settings.tags, **own, INSTALLATION: self.installation_id}
        listed = [{"Key": key, "Value": value} for key, value in sorted(tags.items())]
        return [{"ResourceType": kind, "Tags": listed} for kind in kinds]

    def _call(self, region: str | None, action: str, parameters: Json) -> Json:
        try:
            from botocore import xform_name
            from botocore.exceptions import ClientError
        except ImportError:
            raise missing_extra("aws") from None
        where, method = region or "the default region", xform_name(action)
        try:
            client = self._client(region)
            if client.can_paginate(method):
                answer = client.get_paginator(method).paginate(**parameters).build_full_result()
            else:
                answer = getattr(client, method)(**parameters)
        except CloudFault:
            raise
        except ClientError as error:
            said, status = error.response["Error"], error.response["ResponseMetadata"]
            raise errors.from_answer(
                where,
                action,
                status.get("HTTPStatusCode", 500),
                said.get("Code") or "",
                said.get("Message") or "",
                parameters.get("InstanceType", ""),
            ) from None
        except Exception as error:
            # Credential helpers and the parser of answers raise more than BotoCoreError.
            raise errors.from_library(where, action, error) from None
        return cast(Json, answer)

    def _client(self, region: str | None) -> Any:
        with self._lock:
            if region not in self._clients:
                try:
                    self._clients[region] = self._new_client(region)
                except ImportError:
                    raise missing_extra("aws") from None
            return self._clients[region]

    def _new_client(self, region: str | None) -> Any:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import NoCredentialsError

        # Below this level it logs whole requests, and what credential helpers print.
        logging.getLogger("botocore").setLevel(logging.ERROR)
        # A session without credentials is not kept, so they can be added while the server runs.
        session = self._session or boto3.Session(self.settings.access_key, self.settings.secret_key)
        if session.get_credentials() is None:
            raise NoCredentialsError
        self._session = session
        known = [
            name
            for partition in session.get_available_partitions()
            for name in session.get_available_regions("ec2", partition)
        ]
        if region in (self.settings.regions or ()) and region not in known:
            raise CloudRefusal(
                f'AWS has no region "{region}".{did_you_mean(str(region), known)} Correct "regions"'
                " in the server's config.yml, or upgrade boto3 if the region is new.",
                Scope.OFFER,
            )
        client = session.client(
            "ec2",
            region or session.region_name or "us-east-1",
            endpoint_url=self.settings.endpoint_url,
            config=Config(
                connect_timeout=5,
                read_timeout=25,
                retries={"mode": "standard", "total_max_attempts": 3},
                max_pool_connections=_CALLS_AT_ONCE,
            ),
        )
        client.meta.events.register_first("needs-retry.ec2", _spare_retries)
        return client


def _spare_retries(response: tuple[Any, Json] | None, **_: Any) -> bool | None:
    """No capacity comes as HTTP 500, which boto3 would retry while another zone has room."""
    code = response and response[1].get("Error", {}).get("Code")
    return False if code in errors.NO_CAPACITY else None


def tags_of(resource: Json) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}


async def wait_for(look: Callable[[], Awaitable[T | None]], complaint: str) -> T:
    """EC2 shows a change only after a while."""
    pause_seconds = 0.1
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while not (found := await look()):
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, 2)
            return found
    raise CloudFault(f"{complaint} after {_WAIT_SECONDS}s.")
