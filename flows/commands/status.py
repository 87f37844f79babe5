"""`storycloze status`: whether each stage is cached, pending, or being built by a live run."""

import socket
from typing import Any

from common import files
from common.events import Log
from common.redaction import redact
from flows.engine.plan import Plan, cached
from flows.engine.progress import amounts_text, seconds_left, time_left_text
from flows.store.artifact import MANIFEST
from flows.store.runs import RunRecord, read_runs

StatusRow = dict[str, Any]


def status_rows(plan: Plan, log: Log) -> list[StatusRow]:
    """Returns what `status --json` prints. Also logs live runs that are building with different options."""
    statuses = plan.statuses()
    live = [run for run in read_runs(plan.store.url) if run.is_live]
    rows = []
    for stage, artifact, reason in statuses:
        row = {"stage": stage, "state": "cached" if artifact else "pending", "reason": redact(reason)}
        if builders := [run for run in live if stage not in plan.used and _has_claimed(run, stage, plan.store.url)]:
            key = plan.recipe(plan.graph[stage], cached(statuses)).key
            if builder := next((run for run in builders if run.artifacts[stage].startswith(key)), None):
                row |= _in_progress(builder, stage)
        rows.append(row)
    for run in live:
        if run.running and all(row.get("run") != run.short_id for row in rows):
            log(
                f"The run {run.label} is building {', '.join(run.running)} with other options. "
                f"To see its progress, use --from-run {run.short_id} instead of the current options."
            )
    return rows


def _has_claimed(run: RunRecord, stage: str, store: str) -> bool:
    """Returns whether the run has reserved a folder for the stage, and has not finished building it."""
    is_built_by_run = stage in run.artifacts and stage not in run.external
    return is_built_by_run and not files.exists(f"{run.folder(store, stage)}/{MANIFEST}")


def _in_progress(run: RunRecord, stage: str) -> StatusRow:
    where = f"run {run.label}" if run.host == socket.gethostname() else f"run {run.label} on {run.host}"
    if stage not in run.running:
        return {"state": "pending", "reason": f"queued in {where}", "run": run.short_id}
    row = {"state": "running", "reason": f"in {where}", "run": run.short_id}
    if not (progress := run.running[stage]):
        return row | dict.fromkeys(["done", "total", "unit", "seconds_left"])
    return row | {
        "reason": f"{amounts_text(progress)}, {time_left_text(progress)} ({where})",
        "done": progress["done"],
        "total": progress["total"],
        "unit": progress["unit"],
        "seconds_left": seconds_left(progress),
    }
