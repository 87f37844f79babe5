"""`run --sweep`: one run for each combination of values. A stage that several runs share is built only once."""

from collections.abc import Callable
from functools import partial

from common import files
from common.errors import InputError, StageError
from common.events import Log
from common.plurals import counted
from flows.config.request import Request
from flows.engine.jobs import ignore_event
from flows.engine.plan import Plan
from flows.engine.runner import Runner, with_retries
from flows.report.summary import Summary, summarise_sweep
from flows.store.runs import read_runs, run_names


def run_sweep(
    request: Request, build: Callable[[Request], Runner], log: Log, show: Callable[[Summary], None]
) -> Runner:
    """Builds each run and returns the last runner. A summary of the runs is shown even if the sweep fails."""
    requests = _checked_sweep(request)
    store = files.absolute(request.store)
    earlier_runs = set(run_names(store))
    names = {each.name for each in requests}
    try:
        return _run_each(requests, build, log)
    finally:
        if sweep_runs := [run for run in read_runs(store) if run.name not in earlier_runs and run.given_name in names]:
            show(summarise_sweep(request, sweep_runs))


def _checked_sweep(request: Request) -> list[Request]:
    """Validates every run first, so that a typo in the last value is reported before the first run starts."""
    requests = request.swept()
    for each in requests:
        with_retries(partial(Plan, each), ignore_event).store.digests.save()
    return requests


def _run_each(requests: list[Request], build: Callable[[Request], Runner], log: Log) -> Runner:
    """Builds every run. A failed run, such as one whose learning rate is too high, does not stop the others."""
    failures: list[InputError | StageError] = []
    for number, request in enumerate(requests, 1):
        log(f"Run {number} of {len(requests)}: {request.name}")
        try:
            runner = build(request)
        except (InputError, StageError) as error:
            log(f"{request.name} failed: {error}")
            failures.append(error)
    if failures:
        kind = InputError if isinstance(failures[0], InputError) else StageError
        raise kind(
            f"{len(failures)} of the sweep's {counted(len(requests), 'runs')} failed. The first error: {failures[0]}"
        )
    return runner
