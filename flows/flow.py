"""The `full-pipeline` flow: each stage is a tracked task.

The store does the caching, because Prefect's cache policies miss changed files, changed imports and deleted outputs.
"""

import json
import logging
import os
from collections.abc import Iterator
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
from prefect.states import Completed, Failed, State

from common.errors import InputError, StageError, as_expected_error
from common.events import Log
from common.redaction import redact
from flows.config.request import Request
from flows.engine.progress import Terminal
from flows.engine.runner import Runner, start_run
from flows.engine.sweep import run_sweep
from flows.report.summary import Summary
from flows.resolve.from_run import with_recorded_options
from flows.server.local import WORKDIR_ENV, ensure_server
from flows.server.tracking import Tracker, announce


@dataclass
class _LocalRun:
    """State that `run_flow` shares with the flow in the same process.

    It bypasses Prefect for two reasons: Prefect would store the request's credentials, and the runner must reach
    `run_flow` even if the server fails.
    """

    request: Request
    runner: Future[Runner] = field(default_factory=Future)


_LOCAL_RUN: ContextVar[_LocalRun | None] = ContextVar("local_run", default=None)
StrOrList = list[str] | str | None
Assignments = dict[str, Any] | list[str] | str | None


def _is_not_expected_error(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], InputError | StageError))


# Drop the traceback that Prefect logs for an expected error, because the failed state's message is enough.
for logger_name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(logger_name).addFilter(_is_not_expected_error)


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
    from_run: str | None = None,
) -> Any:
    """Trains a story model on raw text, and writes its Story Cloze report. Each stage is a cached task.

    Args:
        stages: The target stages. The stages that they depend on are built too. The default is `report`.
        data: A folder or URL with wikipedia/, books/, rocstories/ and cloze/. The default is the bundled sample.
        preset: The base settings: `demo` (the default; takes minutes), `cpu` (an hour on two cores) or `paper` (needs
            a GPU). On the bundled sample, the default is `sample`, which trains for only a few steps.
        config: A TOML file of settings. Takes precedence over `preset`.
        set: Overrides of single settings, such as ["finetune.steps=100"]. Takes precedence over `preset` and `config`.
        store: The folder or URL where artifacts and runs are stored.
        runner: The Apache Beam runner for text processing: DirectRunner (the default), DataflowRunner or DaskRunner.
        force: Stages to rebuild even if they are cached.
        only: Run only the stages in `stages`, and fail if an input is not cached.
        use: Existing artifacts to use as the outputs of stages, such as ["pretrain=URL"].
        beam_options: Options for the Beam runner, such as ["--project=my-project"].
        image: The Docker image in which the training stages run.
        name: A name for the run, so that `from_run` can select it and `gc` keeps its artifacts.
        sweep: Run once for each value of a setting, such as ["finetune.steps=100,200"].
        from_run: Reuse the options of an earlier run in `store`: a name, an id or `latest`. Other parameters take
            precedence.

    Returns:
        The folder of each stage's artifact. A sweep returns the folders of its last run.
    """
    # Change to the folder where `serve` started, so that relative paths work. A worker starts in a temporary folder.
    os.chdir(os.environ.get(WORKDIR_ENV) or ".")
    try:
        with _expected_errors():
            request = Request(
                stages=_as_list(stages),
                data=data,
                preset=preset,
                config=config,
                set=_as_list(set),
                store=store,
                runner=runner,
                force=_as_list(force),
                only=only,
                use=_as_list(use),
                beam_options=_as_list(beam_options),
                image=image,
                name=name,
                sweep=_as_list(sweep),
                from_run=from_run or None,
            )
            local = _LOCAL_RUN.get()
            state = _run_locally(local) if local else _run(request)
    except (InputError, StageError) as error:
        state = _failed_state(error)
    announce(state)
    return state


def _run(request: Request) -> State:
    """Runs the request for a Prefect worker or a Python caller, and prints the summary to standard output."""
    headlines = []

    def show(summary: Summary) -> None:
        headlines.append(summary.headline)
        print(summary.text, flush=True)

    def show_sweep(summary: Summary) -> None:
        show(summary)
        with Tracker(Terminal("")) as tracker:
            tracker.publish_summary(summary)

    with with_recorded_options(request, _log) as merged:
        if merged.sweep:
            runner = run_sweep(merged, _build_stages, _log, show_sweep)
        else:
            runner = _build_stages(merged)
            show(runner.summary)
    return Completed(message=headlines[0], data=runner.folders())


def _run_locally(local: _LocalRun) -> State:
    """Runs the request for `storycloze run`. That command handles any sweep and prints the summary itself."""
    try:
        runner = _build_stages(local.request)
    except Exception as error:
        local.runner.set_exception(error)
        raise
    local.runner.set_result(runner)
    return Completed(message=runner.summary.headline, data=runner.folders())


def _build_stages(request: Request) -> Runner:
    # Cancellation raises an exception only in this thread, so this thread must stop the stages' processes.
    with (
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
        tracker.publish_funnel(run.folders())
        tracker.publish_summary(run.summary)
        return run


@task(cache_policy=NO_CACHE, persist_result=False)
def _build_stage(name: str, runner: Runner, tracker: Tracker) -> Any:
    with _expected_errors():
        ran = runner.build(runner.plan.graph[name], partial(tracker.listen, name))
    if not (artifact := runner.artifacts.get(name)):
        return Completed(name="Skipped")
    tracker.publish_counts(name, artifact)
    return None if ran else Completed(name="Cached")


def run_flow(request: Request, log: Log) -> Runner:
    """Runs the flow in this process, and returns the runner that built its stages."""
    run = _LocalRun(request)
    _LOCAL_RUN.set(run)
    try:
        with ensure_server():
            full_pipeline(**request.flow_parameters())
    except httpx.HTTPError as error:
        if not run.runner.done():
            raise StageError(f"The Prefect server failed ({error!r}). Try again, or add --untracked.") from None
        log(f"Prefect's record of this run is incomplete, since its server failed ({error!r}).")
    finally:
        _LOCAL_RUN.set(None)
    return run.runner.result()


def _log(line: str) -> None:
    get_run_logger().info(redact(line))


def _failed_state(error: Exception) -> State:
    """Returns a state with a one-line message. Prefect still raises the error to a Python caller."""
    first, *rest = str(error).strip().split("\n")
    if rest:
        get_run_logger().error(str(error))
    return Failed(message=f"{first} ... {rest[-1]}" if rest else first, data=error)


def _as_list(value: Assignments) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items()]
    return [value] if isinstance(value, str) else list(value or [])


@contextmanager
def _expected_errors() -> Iterator[None]:
    """Converts expected errors to an InputError or a StageError with credentials masked. Bugs propagate unchanged."""
    try:
        yield
    except Exception as raised:
        if (error := as_expected_error(raised)) is None:
            raise
        kind = InputError if isinstance(error, InputError) else StageError
        raise kind(redact(str(error))) from None
