"""`moorage offer --group-by`."""

import click

from moorage.cli import text
from moorage.cli.overrides import Flags
from moorage.client.api import Api
from moorage.wire.gpus import Group, Span
from moorage.wire.runs import RunSpec

_FIELDS = ("gpu", "backend", "region", "count")


def show_groups(api: Api, spec: RunSpec, flags: Flags, *, as_json: bool) -> None:
    fields = [field.strip() for given in flags["group_by"] for field in given.split(",")]
    if "gpu" not in fields or not set(fields) <= set(_FIELDS):
        raise click.BadParameter(
            "expected gpu, and any of backend, region and count", param_hint="--group-by"
        )
    found = api.list_gpus(
        spec,
        group_by=[field for field in fields if field != "gpu"],
        full_offers=flags["full_offers"],
        unallocated_resources=flags["unallocated"],
    )
    if as_json:
        asked = {"resources": spec["configuration"]["resources"]}
        click.echo(
            text.as_json(
                {"project": api.project, "requirements": asked, "group_by": fields, **found}
            )
        )
        return
    groups: list[tuple[str, Group]] = [
        *((text.gpu_model(gpu["name"], gpu["memory_mib"]), gpu) for gpu in found["gpus"]),
        *((f"cpu={','.join(cpu['cpu_arch'])}", cpu) for cpu in found["cpus"] or ()),
    ]
    if not groups:
        click.echo("No instance has such a GPU. To see what there is: moorage fleet -v")
        return
    rows = ([str(number), *_row(*group)] for number, group in enumerate(groups, start=1))
    click.echo(text.table(["#", "GPU", "SPOT", "$/GPU", "BACKENDS", "REGIONS", ""], rows))


def _row(model: str, group: Group) -> list[str]:
    backends = group.get("backends") or [group["backend"]]
    return [
        f"{model}:{_span(group['count'])}",
        ", ".join(group["spot"]),
        _span(group["price"]),
        ", ".join("ssh" if backend == "remote" else backend for backend in backends),
        ", ".join(group.get("regions") or [group.get("region", "")]) or "-",
        ", ".join(each.replace("_", " ") for each in group["availability"]),
    ]


def _span(span: Span) -> str:
    return f"{span['min']:g}" if span["min"] == span["max"] else f"{span['min']:g}..{span['max']:g}"
