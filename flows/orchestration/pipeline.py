"""The `full-pipeline` flow: each stage is a tracked task.

Caching is the store's. Prefect's own policies miss changed files, changed imports and deleted outputs.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from prefect import flow, get_run_logger, task
from prefect.artifacts import (
    create_link_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, as_completed
from prefect.runtime import flow_run
from prefect.states import Completed

from common.errors import InputError, StageError
from common.redaction import redact
from flows.configuration.request import Request
from flows.execution.jobs import Event
from flows.orchestration.launch import CHECKS, HEAD_START, LOCAL_REQUEST, Launch
from flows.orchestration.server import FOLDER_VARIABLE
from flows.report.tables import summary_tables
from flows.terminal import progress_text

PROGRESS_SECONDS = 5

Many = list[str] | str | None
Assignments = dict[str, Any] | list[str] | str | None


@flow(name="full-pipeline", persist_result=False)
def full_pipeline(
    stages: Many = None,
    data: str | None = None,
    preset: str | None = None,
    config: str | None = None,
    set: Assignments = None,
    store: str = "artifacts",
    runner: str | None = None,
    force: Many = None,
    only: bool = False,
    use: Assignments = None,
    beam_options: Many = None,
    image: str | None = None,
    name: str | None = None,
) -> dict[str, str]:
    """Builds the stages and what they need, and returns where each artifact is.

    The parameters are the options of `storycloze run`.
    """
    # A worker starts a flow in a temporary folder, which is not what a relative path means.
    os.chdir(os.environ.get(FOLDER_VARIABLE) or ".")
    request = Request(
        stages=_listed(stages),
        data=data,
        preset=preset,
        config=config,
        set=_listed(set),
        store=store,
        runner=runner,
        force=_listed(force),
        only=only,
        use=_listed(use),
        beam_options=_listed(beam_options),
        image=image,
        name=name,
    )
    # Cancelling raises only in this thread, so it is here that the stages' processes are stopped.
    with _without_credentials(), HEAD_START.get() or Launch(LOCAL_REQUEST.get() or request) as launch:
        launch.hand_over(UUID(flow_run.id), _Tracker(CHECKS).listen)
        builder = launch.builder
        futures: dict[str, PrefectFuture] = {}
        for stage in builder.plan.stages:
            upstream = [futures[earlier] for earlier in builder.waits_for(stage)]
            futures[stage.name] = stage_task(stage.name).submit(stage.name, launch, wait_for=upstream)
        for future in as_completed(list(futures.values())):
            if future.state.is_failed():
                future.result()
        folders = builder.folders()
        for key, rows in summary_tables(folders).items():
            create_table_artifact(rows, key=key, description=key.capitalize())
    return folders


def _listed(value: Assignments) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items()]
    return [value] if isinstance(value, str) else list(value or [])


@contextmanager
def _without_credentials() -> Iterator[None]:
    """Prefect logs the errors that pass through it."""
    try:
        yield
    except (InputError, StageError) as error:
        raise type(error)(redact(str(error))) from None


def stage_task(name: str) -> Any:
    return _run_stage.with_options(name=name, task_run_name=name)


@task(cache_policy=NO_CACHE, persist_result=False)
def _run_stage(name: str, launch: Launch) -> Any:
    with _without_credentials():
        ran = launch.build(name, _Tracker(name).listen)
    if not (artifact := launch.builder.artifacts.get(name)):
        return Completed(name="Skipped")
    counts = json.dumps(artifact.manifest["counts"], indent=1)
    key = name.replace("_", "-")  # Prefect's keys allow no underscore.
    create_markdown_artifact(f"`{redact(artifact.url)}`\n\n```json\n{counts}\n```", key=key)
    return None if ran else Completed(name="Cached")


class _Tracker:
    """Passes one stage's events to Prefect."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self._bar: UUID | None = None
        self._reported = 0.0

    def listen(self, event: Event) -> None:
        if event["event"] != "progress":
            get_run_logger().info(redact(event["message"]))
            if link := event.get("link"):
                create_link_artifact(link, event["message"])
        elif time.monotonic() - self._reported >= PROGRESS_SECONDS or event["done"] >= event["total"]:
            self._reported = time.monotonic()
            percent, text = (
                min(100.0, 100 * event["done"] / event["total"]),
                f"{self.stage}: {progress_text(event)}",
            )
            try:
                self._bar = self._bar or create_progress_artifact(0.0, description=text)  # type: ignore[assignment]
                update_progress_artifact(self._bar, percent, text)  # type: ignore[arg-type]
            except Exception as error:  # Days of training must not end because the server was away.
                get_run_logger().warning("Progress did not reach the server: %s", error)
