"""Runs work items on Beam. Each item writes its own output files, and then a small completion marker.

No text passes through a shuffle, retries are safe, and an interrupted job reruns only the items that have no marker.
"""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from common import files
from common.errors import ERROR_KINDS, InputError, TransientError, serialize_error
from common.events import Progress, note
from common.integrity import find_damage
from common.job import CHECKSUMS, Counts, Job
from common.parallel import thread_map
from common.plurals import counted
from pipelines.examples import ExampleSample


class WorkItem(NamedTuple):
    name: str
    # The input size in bytes, which determines the progress shown and the number of workers.
    size: int
    payload: Any


class WorkResult(NamedTuple):
    files: list[str]
    counts: Counts
    # Examples of the dropped text, or None if this job drops nothing.
    examples: ExampleSample | None = None


class JobResult(NamedTuple):
    # Each item's counts, in the order of the items.
    counts: list[Counts]
    # One sample of the text that all the items dropped.
    examples: ExampleSample


WorkFunction = Callable[[WorkItem], WorkResult]


def run_work(job: Job, label: str, work: WorkFunction, items: list[WorkItem]) -> JobResult:
    """Runs the items that are not done yet, and returns the results of all the items."""
    name = label.lower().replace(",", "").replace(" ", "-")
    folder = f"{job.work}/{name}"
    files.remove(f"{folder}/failed")
    done = _intact_items(job.output, folder)
    pending = [item for item in items if item.name not in done]
    if len(pending) < len(items):
        note(f"keeping {len(items) - len(pending):,} of {counted(len(items), 'work items')} from the interrupted run")
    if pending:
        _run_job(job, label, work, pending, folder)
    results = []
    examples = ExampleSample()
    for marker in thread_map(files.read_json, (f"{folder}/done/{item.name}" for item in items)):
        examples.merge(marker.pop("examples"))  # Discard each item's examples at once, to bound memory use.
        results.append(marker)
    written = (file for result in results for file in result["files"].values())
    checksums = {file["md5"]: [file["sha256"], file["size"]] for file in written}
    files.write_json(f"{job.output}/{CHECKSUMS}/{name}.json", checksums)
    return JobResult([result["counts"] for result in results], examples)


def _run_job(job: Job, label: str, work: WorkFunction, items: list[WorkItem], folder: str) -> None:
    # Imported here because Beam is slow to import, and code that only reads a corpus does not need it.
    from pipelines.beam.runners import start_job, version_check_for

    pending_sizes = {item.name: item.size for item in items}
    progress = Progress(sum(pending_sizes.values()) or 1, "bytes")
    with start_job(job, label, partial(_run_item, version_check_for(job), work, job.output, folder), items) as running:
        finished = False
        while not finished:
            finished = running.wait()
            _raise_worker_error(folder, job_failed=running.error is not None)
            if running.error:
                raise running.error
            if done := pending_sizes.keys() & files.names_in(f"{folder}/done"):
                progress.advance(sum(map(pending_sizes.pop, done)), label.lower())
    if pending_sizes:
        raise TransientError(
            f"The Beam runner reported success, but {counted(len(pending_sizes), 'work items')} did not write a "
            "completion marker. Check that every worker shares the store."
        )


def _run_item(
    check_version: Callable[[], None], work: WorkFunction, output: str, folder: str, item: WorkItem
) -> Counts:
    """Runs one item on a worker. Counts and errors are written to the store, since not all runners return them."""
    try:
        check_version()
        result = work(item)
        written = {url.removeprefix(f"{output}/"): _checksums(url) for url in result.files}
        examples = result.examples.as_json() if result.examples else []
        marker = {"files": written, "counts": result.counts, "examples": examples}
        files.write_json(f"{folder}/done/{item.name}", marker)
        return result.counts
    except Exception as error:
        files.write_json(f"{folder}/failed/{item.name}", serialize_error(error))
        if isinstance(error, InputError):
            return {}  # Do not raise: the runner would retry, which cannot fix bad input.
        raise


def _checksums(url: str) -> dict[str, Any]:
    data = files.read_bytes(url)
    md5 = hashlib.md5(data, usedforsecurity=False).hexdigest()
    return {"size": len(data), "md5": md5, "sha256": hashlib.sha256(data).hexdigest()}


def _intact_items(output: str, folder: str) -> set[str]:
    """Returns the items whose files match their completion marker, and deletes the markers of the other items."""
    names = [name for name in files.names_in(f"{folder}/done") if not name.endswith(files.PARTIAL)]
    stored = {name: files.stored_md5(info) for name, info in files.listing(output).items()} if names else {}

    def is_intact(name: str) -> bool:
        with suppress(FileNotFoundError, ValueError):
            written = files.read_json(f"{folder}/done/{name}")["files"]
            # Skip reading a file if the object store already reports the expected MD5 hash for it.
            unconfirmed = {path: sums for path, sums in written.items() if stored.get(path) != sums["md5"]}
            if not find_damage(unconfirmed, lambda path: _checksums(f"{output}/{path}")):
                return True
        files.remove(f"{folder}/done/{name}")
        return False

    return set(compress(names, thread_map(is_intact, names, files.max_readers(output))))


def _raise_worker_error(folder: str, job_failed: bool) -> None:
    """Raises a worker's input error at once. Other errors are raised only if the job fails, as a retry may fix them."""
    for name in files.listing(f"{folder}/failed"):
        if not name.endswith(files.PARTIAL):
            failure = files.read_json(f"{folder}/failed/{name}")
            if job_failed or failure["kind"] == "input":
                raise ERROR_KINDS[failure["kind"]](failure["message"])


def add_counts(many: Iterable[Counts]) -> Counts:
    """Returns the sum of nested counts, with sorted keys."""
    by_name: dict[str, list[Any]] = {}
    for counts in many:
        for name, value in counts.items():
            by_name.setdefault(name, []).append(value)
    return {
        name: add_counts(values) if isinstance(values[0], dict) else sum(values)
        for name, values in sorted(by_name.items())
    }
