"""`run --sweep`: one run for each combination of values. The store shares whatever stages they have in common."""

from collections.abc import Callable
from functools import partial

from common.errors import InputError, StageError
from flows.config.request import Request
from flows.engine.jobs import ignore_event
from flows.engine.plan import Plan
from flows.engine.runner import with_retries

Folders = dict[str, str]


def checked_sweep(request: Request) -> list[Request]:
    """Returns the runs, once all are found sound, so that a typo in the last value does not wait for the others."""
    requests = request.swept()
    for each in requests:
        with_retries(partial(Plan, each), ignore_event).store.digests.save()
    return requests


def run_each(requests: list[Request], run: Callable[[Request], Folders], log: Callable[[str], None]) -> Folders:
    """Returns the last run's folders. One that fails, as too high a rate may, stops no other."""
    failures: list[InputError | StageError] = []
    for number, request in enumerate(requests, 1):
        log(f"Run {number} of {len(requests)}: {request.name}")
        try:
            folders = run(request)
        except (InputError, StageError) as error:
            log(f"{request.name} failed: {error}")
            failures.append(error)
    if failures:
        kind = InputError if isinstance(failures[0], InputError) else StageError
        raise kind(f"{len(failures)} of the sweep's {len(requests)} runs failed. The first: {failures[0]}")
    return folders
