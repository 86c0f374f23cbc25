"""A run's plan, and tables of offers."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from moorage.cli import text
from moorage.spec.ranges import CountRange
from moorage.spec.resources import Resources
from moorage.wire.offers import Offer
from moorage.wire.runs import RunPlan

_VALUES_SHOWN = 10
_UNITS = (("w", 604800), ("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def plan_text(plan: RunPlan, *, verbose: bool = False) -> str:
    parts, job = [text.properties(_properties(plan, verbose))], plan["job_plans"][0]
    if job["offers"]:
        parts.append(offers_table(job["offers"], job["total_offers"]))
    parts += map(text.printable, plan["notes"])
    if plan["decision"]:
        parts.append(text.reasons(plan["decision"]))
    return "\n\n".join(parts)


def offers_table(
    offers: Sequence[Offer], total: int, more: str = " --max-offers shows more."
) -> str:
    rows = [
        [
            str(number),
            text.backend(offer["backend"], offer["region"]),
            text.machine(offer["instance"]["resources"]),
            text.instance_type(offer),
            text.price(offer["price"]),
            ""
            if offer["availability"] == "available" and offer["price"]
            else text.Status(offer["availability"].replace("_", " ")),
        ]
        for number, offer in enumerate(offers, start=1)
    ]
    table = text.table(["#", "BACKEND", "RESOURCES", "INSTANCE TYPE", "PRICE", ""], rows)
    if total == len(rows):
        return table
    return f"{table}\nShown {len(rows)} of {total} offers.{more}"


def requirements(resources: dict[str, Any]) -> str:
    """What was asked for, less what is only the format's default."""
    asked, default = Resources.model_validate(resources), Resources()
    words = {
        "cpu": asked.cpu != default.cpu and asked.cpu,
        "mem": asked.memory != default.memory and asked.memory,
        "disk": asked.disk != default.disk and asked.disk and asked.disk.size,
        "gpu": asked.gpu != default.gpu and asked.gpu,
    }
    return " ".join(f"{name}={value}" for name, value in words.items() if value) or "default"


def _properties(plan: RunPlan, verbose: bool) -> Iterator[tuple[str, str]]:
    spec, job = plan["effective_run_spec"], plan["job_plans"][0]["job_spec"]
    configuration, retry = spec["configuration"], job["retry"]
    yield "Project", plan["project_name"]
    yield "User", plan["user"]
    yield "Type", configuration["type"]
    if spec["profile"]:
        yield "Profile", spec["profile"]["name"]
    if groups := configuration.get("groups"):
        for group in groups:
            count = group.get("nodes") or _count(group["replicas"])
            yield f"Group {group['name']}", f"{count} x {requirements(group['resources'])}"
    else:
        yield "Resources", requirements(job["requirements"]["resources"])

    # Rows that say only "as usual" would hide those that matter.
    max_price, schedule = configuration["max_price"], configuration["schedule"]
    rows: dict[str, tuple[object, str]] = {}
    if configuration["type"] == "task":
        rows["Nodes"] = (configuration["nodes"], str(len(plan["job_plans"])))
        for name, values in (configuration.get("matrix") or {}).items():
            more = f" and {len(values) - _VALUES_SHOWN} more" * (len(values) > _VALUES_SHOWN)
            rows[f"Matrix {name}"] = (shlex.join(values[:_VALUES_SHOWN]) + more, "")
    elif configuration["type"] == "dev-environment":
        rows["Inactivity duration"] = (_duration(configuration["inactivity_duration"]), "off")
    elif not groups:
        rows["Replicas"] = (configuration["replicas"] and _count(configuration["replicas"]), "1")
    rows |= {
        "Image": (configuration["image"], "none"),
        "Spot policy": (configuration["spot_policy"], "on-demand"),
        "Max price": (max_price and text.price(max_price), "off"),
        "Retry policy": (
            retry and f"{', '.join(retry['on_events'])} (duration {_duration(retry['duration'])})",
            "off",
        ),
        "Creation policy": (configuration["creation_policy"], "reuse-or-create"),
        "Idle duration": (_duration(configuration["idle_duration"]), "5m"),
        "Reservation": (configuration["reservation"], "none"),
        "Max duration": (_duration(job["max_duration"]), "off"),
        "Priority": (configuration["priority"], "0"),
        "Schedule": (schedule and f"{', '.join(schedule['cron'])} (UTC)", "none"),
        "After": (", ".join(configuration.get("after") or ()), "none"),
    }
    for name, (value, default) in rows.items():
        if value or verbose:
            yield name, str(value or default)


def _count(replicas: dict[str, int]) -> str:
    return str(CountRange.model_validate(replicas))


def _duration(seconds: int | str | None) -> str | None:
    if not isinstance(seconds, int):
        return seconds
    unit, length = next(unit for unit in _UNITS if seconds % unit[1] == 0) if seconds else ("s", 1)
    return f"{seconds // length}{unit}"
