"""Starts a job graph on the chosen runner."""

import logging
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import grpc._server
from apache_beam.options.pipeline_options import PipelineOptions

from common.errors import InputError
from common.extras import requirements
from common.job import Counts, Job
from common.parallel import available_cores
from common.versions import require_same_versions, versions_of
from pipelines.beam import dask, dataflow
from pipelines.beam.graph import LOOPBACK, JobGraph, RunningJob
from pipelines.filters.built_in import libraries_of
from pipelines.settings import BeamSettings, FilterSettings, SegmentSettings, splitter_models

# If the number of workers is not set, each 16 MiB of input adds one worker, up to one per core. Starting a worker
# takes about as long as processing this much input.
BYTES_PER_WORKER = 16 * 2**20
_LOCAL_POLL_SECONDS = 0.2
# For each remote runner: a module that it needs, and the extra that installs the module.
EXTRAS = {"DaskRunner": ("distributed", "dask"), "DataflowRunner": ("gcsfs", "gcp")}
WORKER_PACKAGES = ("common", "pipelines", *requirements("text"))


def check(job: Job) -> None:
    """Raises if the chosen runner is not installed, has invalid options, or cannot reach the data or the store.

    `job.output` is the store's URL, and `job.subjobs` are the jobs of the pending Beam stages.
    """
    settings = job.section("beam", BeamSettings)
    if settings.runner in EXTRAS:
        module, extra = EXTRAS[settings.runner]
        if not find_spec(module):
            raise InputError(f"{settings.runner} needs optional dependencies. Install storycloze with [{extra}].")
    options = parsed_options(settings)
    if settings.runner == "DataflowRunner":
        for stage_job in job.subjobs or [job]:
            dataflow.check(stage_job, options)
    elif options["dry_run"]:
        raise InputError("--dry_run works only with DataflowRunner. Use `storycloze status` to see what would run.")
    elif settings.runner == "DaskRunner":
        dask.check(job, options, version_check_for(job, *job.subjobs))


def parsed_options(settings: BeamSettings) -> dict[str, Any]:
    """Returns all Beam options. Unknown options are rejected, because Beam only warns and a typo would go unnoticed."""
    if settings.runner == "DaskRunner":
        import apache_beam.runners.dask.dask_runner  # noqa: F401 (it declares the --dask options)

    def reject_unknown(parser: ArgumentParser) -> None:
        parser.exit_on_error = False
        try:
            _, unknown = parser.parse_known_args(settings.options)
        except Exception as error:
            raise InputError(f"Invalid Beam option: {error}.") from None
        if unknown:
            raise InputError(
                f"Neither storycloze nor Beam's {settings.runner} has the option {unknown[0].partition('=')[0]}. "
                "See `storycloze run --help`. Stage names must come before Beam options."
            )

    return PipelineOptions(list(settings.options)).get_all_options(add_extra_args_fn=reject_unknown)


def start_job(
    job: Job, label: str, work: Callable[[Any], Counts], items: Sequence[Any]
) -> AbstractContextManager[RunningJob]:
    """Returns a context manager that runs `work` on every item, on the runner that the job's settings name."""
    logging.getLogger().setLevel(logging.ERROR)
    settings = job.section("beam", BeamSettings)
    graph = JobGraph(label, work, items)
    useful_workers = 1 + sum(item.size for item in items) // BYTES_PER_WORKER
    requested_workers = settings.workers or min(available_cores(), useful_workers)
    workers = min(requested_workers, len(items))
    if settings.runner == "DataflowRunner":
        return dataflow.submitted(graph, job, parsed_options(settings))
    if settings.runner == "DaskRunner":
        return dask.submitted(graph, list(settings.options), parsed_options(settings), workers)
    return _run_locally(graph, settings, workers)


def version_check_for(*jobs: Job) -> Callable[[], None]:
    """Returns the version check that a worker runs before each item. For local workers, it checks nothing."""
    packages = {name for job in jobs for name in _remote_packages(job)}
    return partial(require_same_versions, versions_of(sorted(packages)))


def _remote_packages(job: Job) -> list[str]:
    """Returns the packages that the job's workers need, or an empty list if the workers are local."""
    if job.section("beam", BeamSettings).runner == "DirectRunner":
        return []
    models = splitter_models(job.section("segment", SegmentSettings).splitter)
    libraries = [name for declared in job.rows("filters", FilterSettings).values() for name in libraries_of(declared)]
    return [*WORKER_PACKAGES, *models, *libraries]


@cache
def _bind_grpc_to_loopback() -> None:
    """Patches gRPC so that the local runner's servers listen only on the loopback address.

    Those servers have no authentication, and Beam has no option to set their address.
    """
    bind = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: bind(server, address.replace("[::]", LOOPBACK))


@contextmanager
def _run_locally(graph: JobGraph, settings: BeamSettings, workers: int) -> Iterator[RunningJob]:
    _bind_grpc_to_loopback()
    mode = "multi_processing" if workers > 1 else "in_memory"
    options = [f"--direct_running_mode={mode}", f"--direct_num_workers={workers}", *settings.options]
    # Name FnApiRunner explicitly: DirectRunner would try to download another runner before falling back to this one.
    pipeline = graph.pipeline([*options, "--runner=FnApiRunner"])
    running = RunningJob(lambda: pipeline.run().wait_until_finish(), _LOCAL_POLL_SECONDS)
    # Beam waits forever for a dead worker, and only the thread that started the worker sees the failure. So install a
    # hook that ends the job on an uncaught exception in any thread.
    threading.excepthook = lambda failure: running.end(failure.exc_value)
    yield running
