"""How our objects are named and marked. All that a second server needs to know is in the marks."""

import hashlib
import re
from typing import Any

Manifest = dict[str, Any]

INSTALLATION = "moorage/installation"
ATTEMPT = "moorage/attempt"
GANG = "moorage/gang"

JOB = "job"
HELPER = "helper"

# Annotations that a pod is created with.
GATED = "moorage/gated"
TAGS = "moorage/tags"
AWAITS_FILES = "moorage/awaits-files"
PATIENCE_SECONDS = "moorage/patience-seconds"
MAX_DURATION_SECONDS = "moorage/max-duration-seconds"
# Those that come later.
KILL_AT = "moorage/kill-at"
"""Marks a stop: seconds since the epoch, or `inf`."""
OUTPUT_ORIGIN = "moorage/output-origin"
OUTPUT_ANCHOR = "moorage/output-anchor"


def pod_name(attempt_id: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?", attempt_id):
        attempt_id = hashlib.sha256(attempt_id.encode()).hexdigest()[:32]
    return f"moorage-{attempt_id}"


def values_name(attempt_id: str) -> str:
    """The secret that the job's variables come from. A gated job has none until its release."""
    return f"{pod_name(attempt_id)}.values"


def draft_name(attempt_id: str) -> str:
    """The secret with a gated job's values as they were at its start."""
    return f"{pod_name(attempt_id)}.draft"


def login_name(attempt_id: str) -> str:
    return f"{pod_name(attempt_id)}.login"


def annotation(pod: Manifest, key: str) -> str | None:
    value: str | None = pod["metadata"].get("annotations", {}).get(key)
    return value
