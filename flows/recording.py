"""What a run's record says of its plan."""

import os
from typing import Any

from common import files
from common.errors import InputError
from common.redaction import redact
from flows.cache.runs import LATEST
from flows.configuration.machines import machine_count
from flows.configuration.request import DEFAULT_PRESET
from flows.plan import Plan

LONGEST_NAME = 100


def run_details(plan: Plan, command: str) -> dict[str, Any]:
    request = plan.request
    return {
        "command_line": request.command_line(command),
        "given_name": _checked(request.name),
        "machines": machine_count(plan.settings),
        "preset": request.preset or DEFAULT_PRESET,
        "changed": request.changes(plan.settings),
        "data": redact(plan.sources.folder) if request.data and not plan.sources.is_sample else "",
        "borrowed": {name: _place(artifact.url, plan.store.url) for name, artifact in plan.borrowed.items()},
    }


def _checked(name: str | None) -> str:
    if name == LATEST:
        raise InputError(f"--name {LATEST}: that word always means the newest run. Choose another name.")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"--name {name!r}: a run's name is one line of 1 to {LONGEST_NAME} characters.")
    return name or ""


def _place(url: str, store: str) -> str:
    """Within the store it is relative, so that the store can be moved."""
    url, store = (os.path.realpath(path) if files.is_local(path) else path for path in (url, store))
    return redact(url.removeprefix(f"{store}/"))
