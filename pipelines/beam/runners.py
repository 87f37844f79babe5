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
from pipelines.settings import BeamSettings, SegmentSettings, splitter_models

# A worker process takes seconds to start, in which another would have done about this much.
BYTES_FOR_A_WORKER = 16 * 2**20
# A module that each remote runner needs, and the extra that brings it.
EXTRAS = {"DaskRunner": ("distributed", "dask"), "DataflowRunner": ("gcsfs", "gcp")}
WORKER_PACKAGES = ("common", "pipelines", *requirements("text"))


def check(job: Job) -> None:
    settings = job.section("beam", BeamSettings)
    if settings.runner in EXTRAS and not find_spec(EXTRAS[settings.runner][0]):
        raise InputError(f"{settings.runner} needs an extra. Install storycloze with [{EXTRAS[settings.runner][1]}].")
    options = parsed_options(settings)
    if settings.runner == "DataflowRunner":
        dataflow.check(job, options)
    elif options["dry_run"]:
        raise InputError("--dry_run is for DataflowRunner. `storycloze status` shows what would run.")
    elif settings.runner == "DaskRunner":
        dask.check(job, options, version_check_for(job))


def parsed_options(settings: BeamSettings) -> dict[str, Any]:
    """Returns all of Beam's options. An unknown one is refused: Beam only warns, which would let a typo pass."""
    if settings.runner == "DaskRunner":
        import apache_beam.runners.dask.dask_runner  # noqa: F401 (it declares the --dask options)

    def refuse_unknown(parser: ArgumentParser) -> None:
        parser.exit_on_error = False
        try:
            _, unknown = parser.parse_known_args(settings.options)
        except Exception as error:
            raise InputError(f"A Beam option is wrong: {error}.") from None
        if unknown:
            raise InputError(
                f"Neither storycloze nor Beam's {settings.runner} has the option {unknown[0].partition('=')[0]}. "
                "See `storycloze run --help`; stage names go before Beam's options."
            )

    return PipelineOptions(list(settings.options)).get_all_options(add_extra_args_fn=refuse_unknown)


def start_job(
    job: Job, label: str, work: Callable[[Any], Counts], items: Sequence[Any]
) -> AbstractContextManager[RunningJob]:
    logging.getLogger().setLevel(logging.ERROR)
    settings = job.section("beam", BeamSettings)
    graph = JobGraph(label, work, items)
    worth_starting = 1 + sum(item.size for item in items) // BYTES_FOR_A_WORKER
    workers = min(settings.workers or min(available_cores(), worth_starting), len(items))
    if settings.runner == "DataflowRunner":
        return dataflow.submitted(graph, job, parsed_options(settings))
    if settings.runner == "DaskRunner":
        return dask.submitted(graph, list(settings.options), parsed_options(settings), workers)
    return _on_processes(graph, settings, workers)


def version_check_for(job: Job) -> Callable[[], None]:
    """Returns the check that a worker runs before each item. Local workers share the launcher's installation."""
    remote = job.section("beam", BeamSettings).runner != "DirectRunner"
    models = splitter_models(job.section("segment", SegmentSettings).splitter)
    return partial(require_same_versions, versions_of((*WORKER_PACKAGES, *models) if remote else ()))


@cache
def _bind_grpc_to_loopback() -> None:
    """Patches gRPC, since the local runner's servers have no authentication and no option for their address."""
    bind = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: bind(server, address.replace("[::]", LOOPBACK))


@contextmanager
def _on_processes(graph: JobGraph, settings: BeamSettings, workers: int) -> Iterator[RunningJob]:
    _bind_grpc_to_loopback()
    mode = "multi_processing" if workers > 1 else "in_memory"
    options = [f"--direct_running_mode={mode}", f"--direct_num_workers={workers}", *settings.options]
    # DirectRunner would download another engine where it can, and fall back to this one where it cannot.
    pipeline = graph.pipeline([*options, "--runner=FnApiRunner"])
    running = RunningJob(lambda: pipeline.run().wait_until_finish(), 0.2)
    # Beam would wait for a dead worker for ever. Only the thread that started the worker notices.
    threading.excepthook = lambda failure: running.end(failure.exc_value)
    yield running
