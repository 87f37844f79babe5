"""Checks a Dask cluster, and runs jobs on it.

The *store* is the folder or bucket that holds the stages' outputs. The *launcher* is the process that starts a stage.
"""

import asyncio
import platform
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from common import files
from common.errors import InputError
from common.events import note
from common.job import Job
from common.versions import minor_version
from pipelines.beam.graph import LOOPBACK, JobGraph, RunningJob
from pipelines.beam.reachability import check_worker, files_to_probe

_CLIENT_OPTIONS = ("address", "scheduler_file", "timeout")
_IMAGE_HINT = (
    "Install this version of storycloze on the workers, or start them from the image that `make worker-image` builds."
)
_POLL_SECONDS = 0.5


def _is_remote(options: dict[str, Any]) -> bool:
    return bool(options["address"] or options["scheduler_file"])


def check(job: Job, options: dict[str, Any], check_versions: Callable[[], None]) -> None:
    """Checks that every worker of a remote cluster has this code, and can reach the data and the store.

    Args:
        job: Has the store's URL as its `output`, and the jobs of the pending Beam stages as its `subjobs`.
        options: The parsed Beam options.
        check_versions: Raises on a worker whose code or libraries differ from the launcher's.
    """
    if not _is_remote(options):
        return
    with _connect(options) as client:
        if not client.nthreads():
            note("the Dask cluster has no workers; waiting for one")
            client.submit(int, pure=False).result()  # Submit a task, so that an adaptive cluster starts a worker.
        _require_same_python(client)
        # Write a new file for the workers to read. A worker may have an unrelated local folder at the store's path, so
        # only a new file proves that the store is shared.
        probe = f"{job.output}/runs/{uuid.uuid4().hex}{files.PARTIAL}"
        files.write_bytes(probe, b"")
        try:
            work = partial(check_worker, check_versions, job.output, probe, files_to_probe(job))
            outcomes = client.run(asyncio.to_thread, work, on_error="return")
        finally:
            files.remove_files([probe])
    for address, outcome in sorted(outcomes.items()):
        if isinstance(outcome, InputError):
            raise InputError(f"Nothing was sent to Dask. The worker {address} failed a check. {outcome}")
        if isinstance(outcome, Exception):
            raise InputError(f"The Dask worker {address} cannot run storycloze ({outcome!r}). {_IMAGE_HINT}")


def _connect(options: dict[str, Any]) -> Any:
    from distributed import Client

    try:
        return Client(**{name: options[name] for name in _CLIENT_OPTIONS if options[name]}, set_as_default=False)
    except (OSError, ValueError) as error:
        scheduler = options["address"] or options["scheduler_file"]
        raise InputError(f"Cannot connect to a Dask scheduler at {scheduler} ({error}). Check the address.") from None


def _require_same_python(client: Any) -> None:
    """Raises if a worker has a different minor version of Python, because Beam sends bytecode to the workers."""
    required = minor_version(platform.python_version())
    for address, version in client.run(platform.python_version).items():
        if minor_version(version) != required:
            raise InputError(
                f"The Dask worker {address} has Python {version}, but needs Python {required} to match this machine. "
                f"{_IMAGE_HINT}"
            )


@contextmanager
def submitted(graph: JobGraph, options: list[str], parsed: dict[str, Any], workers: int) -> Iterator[RunningJob]:
    """Submits the job to the configured cluster, or else to a new loopback cluster with `workers` workers."""
    from distributed import LocalCluster

    options = ["--runner=apache_beam.runners.dask.dask_runner.DaskRunner", *options]
    if not parsed["npartitions"] and not parsed["partition_size"]:
        options.append(f"--dask_npartitions={len(graph.items)}")
    with ExitStack() as stack:
        if not _is_remote(parsed):
            cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=None)
            stack.enter_context(cluster)
            options.append(f"--dask_client_address={cluster.scheduler_address}")
        result: Any = graph.pipeline(options, for_dask=True).run()
        stack.callback(result.client.close)  # Closing the client also cancels the items that have not run.
        yield RunningJob(result.wait_until_finish, _POLL_SECONDS)
