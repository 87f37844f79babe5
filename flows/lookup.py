"""Finds a stage's artifact for the commands that only read the store."""

from collections.abc import Callable
from dataclasses import replace

from common.errors import InputError
from flows.cache.runs import read_runs
from flows.cache.store import read_artifact
from flows.configuration.request import Request
from flows.plan import Plan


def artifact_url(request: Request, stage: str, warn: Callable[[str], None]) -> str:
    """The artifact for these options. If they name no run, that of the latest run which had the stage."""
    plan = Plan(replace(request, stages=[stage], force=()))
    status = plan.statuses()[-1]
    if not request.names_a_run:
        for run in reversed(read_runs(plan.store.url).values()):
            artifact = stage in run["artifacts"] and read_artifact(
                f"{plan.store.url}/{stage}/{run['artifacts'][stage]}"
            )
            if artifact and not plan.store.damage(artifact):
                if not status.artifact or status.artifact.url != artifact.url:
                    warn(f"Taking the {stage} of the latest run. Give a run's options to choose another.")
                return artifact.url
    if status.artifact:
        return status.artifact.url
    raise InputError(
        f"{plan.store.url} has no {stage} for these options ({status.reason}). "
        f"Build it with `storycloze run {stage}` and the same options."
    )
