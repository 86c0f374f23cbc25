"""What a service has beyond any other run."""

from collections.abc import Sequence

from moorage.control.bootstrap import PROJECT
from moorage.control.control import Control
from moorage.model.attempt import Attempt
from moorage.model.replicas import service_of
from moorage.model.run import Run
from moorage.spec.serving import OpenAiModel, Probe
from moorage.wire import runs as wire


def service_view(run: Run, replicas: Sequence[Attempt], control: Control) -> wire.Service:
    serving, model = run.service, service_of(run.spec).model
    project, domain = control.state.projects[run.project_id].name, control.policy.proxy_domain
    url = f"/proxy/services/{project}/{run.name}/"
    labels = (run.name, domain) if project == PROJECT else (run.name, project, domain)
    is_under_way = serving.is_rolling_out and any(serving.wanted.values())
    return {
        "url": url,
        "model": (
            {"name": model.name, "base_url": url + model.prefix.strip("/"), "type": model.type}
            if isinstance(model, OpenAiModel)
            else None
        ),
        "hostname": ".".join(filter(None, labels)) if domain else None,
        "replicas_wanted": 0 if run.reason else sum(serving.wanted.values()),
        "replicas_ready": sum(replica.is_serving for replica in replicas),
        "rollout": "failed" if serving.undone_by else "under_way" if is_under_way else "done",
    }


def probe_view(probe: Probe) -> wire.ProbeSpec:
    return {
        "type": probe.type,
        "url": probe.url or "/",
        "method": probe.method or ("post" if probe.body else "get"),
        "headers": [header.model_dump() for header in probe.headers],
        "body": probe.body,
        "timeout": probe.timeout_seconds,
        "interval": probe.interval_seconds,
        "ready_after": probe.ready_after or 1,
        "until_ready": bool(probe.until_ready),
    }
