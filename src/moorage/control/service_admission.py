"""The fields of a service that could not take effect here."""

import re
from collections.abc import Iterator

from moorage.spec.errors import Problem
from moorage.spec.service import Service
from moorage.spec.serving import OpenAiModel, TgiModel
from moorage.spec.submission import commands_with_addresses

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PREFIX = re.compile(r"[\w./~-]*", re.ASCII)


def service_problems(service: Service) -> Iterator[Problem]:
    if service.gateway:
        yield Problem(
            ("gateway",), "there are no gateways: the built-in proxy serves it; remove this"
        )
    if service.https is True:
        advice = "a service is served as the server is, with or without TLS; remove this"
        yield Problem(("https",), advice)
    if isinstance(service.model, TgiModel):
        yield Problem(("model", "format"), 'only "openai" is supported, which TGI also speaks')
    if isinstance(service.model, OpenAiModel) and not _PREFIX.fullmatch(service.model.prefix):
        yield Problem(("model", "prefix"), "expected a path such as /v1")
    for index, group in enumerate(service.groups or ()):
        if group.router:
            yield Problem(("groups", index, "router"), "routers are not supported")
    for path in commands_with_addresses(service):
        yield Problem(path, "a replica has no lasting address: it may be replaced at any time")
    for index, probe in enumerate(service.probes or ()):
        for number, header in enumerate(probe.headers):
            if not _HEADER_NAME.fullmatch(header.name) or not header.value.isprintable():
                yield Problem(("probes", index, "headers", number), "is not a valid HTTP header")
