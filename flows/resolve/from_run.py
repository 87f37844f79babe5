"""`--from-run`: starts from the options of a recorded run."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from common import files
from common.errors import InputError
from common.events import Log
from common.migrations import is_first_release_run
from common.options import map_options
from common.redaction import MASK
from common.user_code import file_of, is_user_class
from flows.config.data_folder import NONE, SAMPLE_NAME, default_preset
from flows.config.load import SAMPLE_PRESET, given_values
from flows.config.request import Request
from flows.config.schema import Settings
from flows.engine.jobs import ignore_event
from flows.engine.runner import with_retries
from flows.report.provenance import as_typed
from flows.store.runs import RunRecord, find_runs

# The settings whose values may be paths.
_PATH_KEY = re.compile(r"^data\.|[._](path|continue_from|files|scorer|architecture|model|splitter|options)$")
_FILTER_KEY = re.compile(r"(^|\.set\.)filters\.[^.]+\.(function|options)$")


@contextmanager
def with_recorded_options(request: Request, log: Log) -> Iterator[Request]:
    """Yields the request merged with the options of the run that `from_run` names. The request takes precedence.

    Inside the `with` block, the working directory is the recorded run's. That run's settings and the user's code may
    contain relative paths, and making those absolute would change cache keys.
    """
    if request.from_run is None:
        yield request
        return
    store = files.absolute(request.store)
    run = with_retries(partial(find_runs, store, request.from_run), ignore_event)[0]
    if is_first_release_run(run.preset):
        raise InputError(
            f"--from-run {request.from_run}: that run is from a release that did not record its options. "
            "Pass the options directly instead."
        )
    values = list(given_values(request.config, request.set))
    log(f"Starting from the options of run {run.label} ({run.state}): {run.command_line}")
    directory = _working_directory(run, store)
    if not os.path.samefile(directory, "."):
        log(f"That run's relative paths start in {directory}.")
        request = _with_absolute_paths(request)
        values = [(key, _with_absolute_values(key, value)) for key, value in values]
    merged = _merged(request, values, run, store)
    with chdir(directory):
        yield merged


def _merged(request: Request, given_settings: list[tuple[str, Any]], run: RunRecord, store: str) -> Request:
    """Merges the run's options into the request. `--force`, `--only`, `--name` and `--sweep` are not inherited."""
    settings = _inherited_settings(request, dict(given_settings), run)
    used = {
        stage: run.folder(store, stage)
        for stage in run.external
        if not stage.endswith(".continue_from") and stage not in request.force
    }
    used |= request.used_urls()
    data = request.data or (SAMPLE_NAME if run.sample else run.data or None)

    inherited = {f"--set {key}=...": value for key, value in settings.items()}
    inherited |= {f"--use {stage}=URL": url for stage, url in used.items()}
    for option, value in (inherited | {"--data URL": data}).items():
        if MASK in str(value):
            raise InputError(
                f"The run {run.label} stored {as_typed(value)} without its credential. "
                f"Give the full value again, with {option}"
            )
    return replace(
        request,
        from_run=None,
        stages=request.stages or run.stages,
        data=data,
        preset=request.preset or _inherited_preset(run),
        config=None,
        set=[f"{key}={as_typed(value)}" for key, value in [*settings.items(), *given_settings]],
        use=[f"{stage}={url}" for stage, url in used.items()],
    )


def _inherited_preset(run: RunRecord) -> str | None:
    """Returns None if a run on the sample had the default preset, so that a run on real data does not inherit it."""
    was_default = run.sample and run.preset == default_preset(SAMPLE_NAME, run.external, run.changed) == SAMPLE_PRESET
    return None if was_default else run.preset


def _inherited_settings(request: Request, given: Settings, run: RunRecord) -> Settings:
    settings = run.changed | run.compute
    # Drop torchrun's options, because the rendezvous and the machine's rank are specific to one launch.
    settings.pop("compute.torchrun", None)
    if request.image is not None:
        settings.pop("compute.image", None)
    runner = request.runner or given.get("beam.runner")
    if runner and runner != settings.get("beam.runner", "DirectRunner"):
        # Drop the recorded Beam settings, because they were meant for a different runner.
        settings = {key: value for key, value in settings.items() if not key.startswith("beam.")}
    # A recorded value is dropped if the request gives the same setting. A recorded dict, such as `network.options`, is
    # kept, so that the request's dict is merged into it.
    return {key: value for key, value in settings.items() if key not in given or isinstance(value, dict)}


def _working_directory(run: RunRecord, store: str) -> str:
    """Returns the run's working directory.

    If that directory no longer exists, it is inferred from the store's location: a run with `--store artifacts` whose
    store is now /new/artifacts gets /new. The last resort is the current directory.
    """
    if os.path.isdir(run.directory):
        return run.directory
    suffix = f"/{os.path.normpath(run.given_store)}"
    if files.is_local(store) and store.endswith(suffix):
        return store.removesuffix(suffix) or "/"
    return os.getcwd()


def _with_absolute_paths(request: Request) -> Request:
    return replace(
        request,
        store=files.absolute(request.store),
        data=files.absolute(request.data) if request.data and request.data != SAMPLE_NAME else request.data,
        use=[f"{stage}={files.absolute(url)}" for stage, url in request.used_urls().items()],
    )


def _with_absolute_values(key: str, value: Any) -> Any:
    if _FILTER_KEY.search(key):
        return map_options(value, _absolute_filter_value)
    return map_options(value, _absolute) if _PATH_KEY.search(key) else value


def _absolute_filter_value(option: str, value: Any) -> Any:
    """Like `_absolute`, but never changes a built-in filter's name or a regex, even if it matches a file's name."""
    if not isinstance(value, str) or option == "pattern":
        return value
    is_path = os.path.isfile(value) if option else is_user_class(value)
    return _absolute(option, value) if is_path else value


def _absolute(_: str, value: Any) -> Any:
    """Makes a value absolute if it names files in the current directory."""
    if not isinstance(value, str) or value in ("", NONE):
        return value
    path = file_of(value) if is_user_class(value) else value
    exists = os.path.exists(path) or next(glob.iglob(path, recursive=True), None)
    return os.path.join(os.getcwd(), value) if exists else value
