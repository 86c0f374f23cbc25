"""What a service's file says about its replicas."""

import json
import re
from collections.abc import Mapping

from moorage.model.run_spec import RunSpec
from moorage.spec.ranges import CountRange
from moorage.spec.service import Service
from moorage.spec.serving import Header, OpenAiModel, Probe

MAX_REPLICAS = 1000

CHANGED_IN_PLACE = frozenset(
    {"priority", "replicas", "scaling", "groups", "gateway", "https"}
    | {"auth", "strip_prefix", "rate_limits", "model"}
)
"""Fields that no running replica depends on, unless through its group or its default probe."""

_ONLY_GROUP = "0"
_MODEL_PROBE_TIMEOUT_SECONDS = 30
_PORT_VARIABLE = re.compile(r"\bPORT\b")
_PORT_SET_TO_A_NUMBER = re.compile(r"""(?<![\w{-])PORT=["']?\d""")


def groups_of(service: Service) -> dict[str, Service]:
    """Each group by name, as a service of its own. A service without groups is one."""
    if service.groups is None:
        replicas = service.replicas or CountRange(min=1, max=1)
        return {_ONLY_GROUP: service.model_copy(update={"replicas": replicas})}
    return {
        group.name: service.model_copy(
            update={"groups": None}
            | {field: value for field, value in group if value and field not in ("name", "router")}
        )
        for group in service.groups
    }


def bounds_of(group: Service) -> tuple[int, int]:
    """The fewest and the most replicas of one of `groups_of`."""
    assert group.replicas is not None
    return group.replicas.min or 0, group.replicas.max or 0


def may_sleep(service: Service) -> bool:
    """Whether it can be without any replica."""
    return not any(bounds_of(group)[0] for group in groups_of(service).values())


def first_counts(service: Service) -> Mapping[str, int]:
    """The replicas that are placed together: the minimum, or those that a first request wakes."""
    bounds = {name: bounds_of(group) for name, group in groups_of(service).items()}
    if may_sleep(service):
        return {name: min(most, 1) for name, (_, most) in bounds.items()}
    return {name: least for name, (least, _) in bounds.items()}


def fixed_port(service: Service) -> int | None:
    """None if its commands listen wherever `PORT` tells them to."""
    port = service.port.container_port
    obeys = service.env.get("PORT", str(port)) == str(port) and all(
        any(map(_PORT_VARIABLE.search, group.commands))
        and not any(map(_PORT_SET_TO_A_NUMBER.search, group.commands))
        for group in groups_of(service).values()
    )
    return None if obeys else port


def probes_of(service: Service) -> tuple[Probe, ...]:
    model = service.model
    if service.probes is not None or not isinstance(model, OpenAiModel):
        return service.probes or ()
    question = {"model": model.name, "messages": [{"role": "user", "content": "hi"}]}
    one_token = Probe.model_construct(
        type="http",
        method="post",
        url=f"/{model.prefix.strip('/')}/chat/completions".replace("//", "/"),
        headers=(Header(name="Content-Type", value="application/json"),),
        body=json.dumps(question | {"max_tokens": 1}),
        timeout=_MODEL_PROBE_TIMEOUT_SECONDS,
    )
    return (one_token,)


def service_of(spec: RunSpec) -> Service:
    assert isinstance(spec.configuration, Service)
    return spec.configuration


def templates_of(spec: RunSpec) -> dict[str, object]:
    """By group, all that a replica is made from. One whose template changes is replaced."""
    service, ignored = service_of(spec), CHANGED_IN_PLACE | {"name"}
    shared = (spec.file_archives, spec.repo_data, spec.repo_code_hash, probes_of(service))
    return {
        name: (shared, {field: value for field, value in group if field not in ignored})
        for name, group in groups_of(service).items()
    }
