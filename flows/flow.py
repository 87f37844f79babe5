"""The `full-pipeline` flow: each stage is a tracked task.

Caching is the store's. Prefect's own policies miss changed files, changed imports and deleted outputs.
"""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import flows.server  # noqa: F401 (it must turn analytics off before Prefect is imported)

# isort: split
import httpx
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, as_completed
from prefect.runtime import flow_run
from prefect.states import Completed

from common.errors import InputError, StageError
from common.redaction import redact
from flows.config.request import Request
from flows.engine.progress import Terminal
from flows.engine.runner import Runner, start_run
from flows.engine.sweep import checked_sweep, run_each
from flows.server.local import WORKDIR_ENV, ensure_server
from flows.server.tracking import Tracker


@dataclass
class _LocalRun:
    """What `run_flow` and the flow exchange past Prefect, which would store credentials and may be unreachable."""

    request: Request
    folders: Future[dict[str, str]] = field(default_factory=Future)


_LOCAL_RUN: ContextVar[_LocalRun | None] = ContextVar("local_run", default=None)
StrOrList = list[str] | str | None
Assignments = dict[str, Any] | list[str] | str | None


def _run_name() -> str:
    return flow_run.parameters.get("name") or flow_run.name


@flow(name="full-pipeline", flow_run_name=_run_name, persist_result=False)
def full_pipeline(
    stages: StrOrList = None,
    data: str | None = None,
    preset: str | None = None,
    config: str | None = None,
    set: Assignments = None,
    store: str = "artifacts",
    runner: str | None = None,
    force: StrOrList = None,
    only: bool = False,
    use: Assignments = None,
    beam_options: StrOrList = None,
    image: str | None = None,
    name: str | None = None,
    sweep: StrOrList = None,
) -> dict[str, str]:
    """Builds the stages and what they need, and returns where each artifact is.

    The parameters are the options of `storycloze run`. A sweep returns the artifacts of its last run.
    """
    # A worker starts a flow in a temporary folder, which is not what a relative path means.
    os.chdir(os.environ.get(WORKDIR_ENV) or ".")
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
        sweep=_listed(sweep),
    )
    run = _LOCAL_RUN.get() or _LocalRun(request)
    try:
        run.folders.set_result(_build_sweep(run.request) if run.request.sweep else _build_stages(run.request))
    except Exception as error:
        run.folders.set_exception(error)
    return run.folders.result()


def _build_sweep(request: Request) -> dict[str, str]:
    with _redact_errors():
        return run_each(checked_sweep(request), _build_stages, lambda line: get_run_logger().info(redact(line)))


def _build_stages(request: Request) -> dict[str, str]:
    # Cancelling raises only in this thread, so it is here that the stages' processes are stopped.
    with (
        _redact_errors(),
        Terminal("checking the input") as terminal,
        Tracker(terminal) as tracker,
        start_run(request, partial(tracker.listen, "run")) as run,
    ):
        futures: dict[str, PrefectFuture] = {}
        for stage in run.plan.stages:
            upstream = [futures[earlier] for earlier in run.waits_for(stage)]
            stage_task = _build_stage.with_options(name=stage.name, task_run_name=stage.name)
            futures[stage.name] = stage_task.submit(stage.name, run, tracker, return_state=False, wait_for=upstream)
        for future in as_completed(list(futures.values())):
            if future.state.is_failed():
                future.result()
        tracker.publish_tables(run.folders())
        return run.folders()


@task(cache_policy=NO_CACHE, persist_result=False)
def _build_stage(name: str, runner: Runner, tracker: Tracker) -> Any:
    with _redact_errors():
        ran = runner.build(runner.plan.graph[name], partial(tracker.listen, name))
    if not (artifact := runner.artifacts.get(name)):
        return Completed(name="Skipped")
    tracker.publish_counts(name, artifact)
    return None if ran else Completed(name="Cached")


def run_flow(request: Request, log: Callable[[str], None]) -> dict[str, str]:
    """Runs the flow in this process, and returns the folder of each stage's artifact."""
    _LOCAL_RUN.set(run := _LocalRun(request))
    try:
        with ensure_server():
            return full_pipeline(**request.flow_parameters())
    except httpx.HTTPError as error:
        if not run.folders.done():
            raise StageError(f"The Prefect server failed ({error!r}). Try again, or add --untracked.") from None
        log(f"Prefect's record of this run is incomplete, since its server failed ({error!r}).")
        return run.folders.result()
    finally:
        _LOCAL_RUN.set(None)


def _listed(value: Assignments) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items()]
    return [value] if isinstance(value, str) else list(value or [])


@contextmanager
def _redact_errors() -> Iterator[None]:
    """Redacts errors, since Prefect logs those that pass through it."""
    try:
        yield
    except (InputError, StageError) as error:
        raise type(error)(redact(str(error))) from None
