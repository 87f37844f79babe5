"""Measures the launcher's total time for a corpus as large as Wikipedia, on an object store that delays every request.

The real launcher plans, checks, submits, collects and commits `segment-wikipedia` and `pairs`, through gcsfs. The
workers are stand-ins, and their time is not counted.
"""

import bz2
import os
import pickle
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from benchmarks.delayed_store import BUCKET, DELAY_SECONDS, Stored, delayed_store
from benchmarks.measuring import command_line, in_new_process, medians, record
from benchmarks.stand_in_workers import COPIES, run_items
from common import files
from common.job import Counts, Job
from flows.config.data_folder import SAMPLE
from flows.config.request import Request
from flows.engine.plan import Plan
from flows.engine.runner import start_run
from pipelines.reading.limits import MEGABYTE
from pipelines.reading.slices import COMPRESSION_RATIO
from pipelines.settings import SegmentSettings

ITEMS_IN_A_PART = 100
ITEM_BYTES = int(SegmentSettings().slice_megabytes * MEGABYTE) // COMPRESSION_RATIO


def dump_parts(items: int) -> dict[str, Stored]:
    """Returns multistream bz2 files that repeat the sample's pages, sized to give `items` work items."""
    pages = files.read_bytes(f"{SAMPLE}/wikipedia/sample-pages-articles.xml")
    stream = bz2.compress(pages[pages.index(b"<page>") : pages.rindex(b"</mediawiki>")])
    return {
        f"wikipedia/part-{first}.xml.bz2": Stored(
            bz2.compress(b"<mediawiki><!-- %d -->" % first),
            stream,
            repeats=min(ITEMS_IN_A_PART, items - first) * ITEM_BYTES // len(stream) - 1,
            tail=bz2.compress(b"</mediawiki>"),
        )
        for first in range(0, items, ITEMS_IN_A_PART)
    }


class InThisProcess:
    """Runs a stage in the launcher's process, so that the stage's memory is included in the measurement."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def events(self) -> Iterator[dict[str, Any]]:
        yield {"event": "done", "counts": resolve_name(self.job.function)(self.job)}

    def wait(self) -> int:
        return 0


class StandInRunner:
    def __init__(self, store: str) -> None:
        self.store = store
        self.workers_seconds = 0.0

    def start_job(
        self, job: Job, label: str, work: Callable[[Any], Counts], items: Sequence[Any]
    ) -> AbstractContextManager[Any]:
        """Builds and stages the job's graph, as a submission to Dataflow does."""
        from pipelines.beam.graph import JobGraph, RunningJob

        graph = JobGraph(label, work, items).pipeline(["--runner=FnApiRunner"]).to_runner_api()
        files.write_bytes(f"{job.work}/dataflow/pipeline.pb", graph.SerializeToString())
        began = time.perf_counter()
        in_new_process(run_items, self.store, pickle.dumps(work), items)
        self.workers_seconds += time.perf_counter() - began
        return nullcontext(RunningJob(lambda: None, poll_seconds=1))


def launch(delayed_address: str, undelayed_address: str) -> dict[str, Any]:
    os.environ.update(STORAGE_EMULATOR_HOST=delayed_address, NO_GCE_CHECK="true")
    settings = [f"data.wikipedia=gs://{BUCKET}/wikipedia", "data.books=none"]
    request = Request(stages=["pairs"], set=settings, store=f"gs://{BUCKET}/store")
    runner = StandInRunner(undelayed_address)
    began = time.perf_counter()
    with (
        patch("flows.engine.runner.preload_libraries"),
        patch("flows.engine.runner.start_worker", lambda job, trains: nullcontext(InThisProcess(job))),
        patch("pipelines.beam.runners.start_job", runner.start_job),
        start_run(request, lambda event: None) as run,
    ):
        planned = time.perf_counter()
        for stage in run.plan.stages:
            run.build(stage, lambda event: None)
    ended = time.perf_counter()
    traffic = files.read_json(f"{undelayed_address}/counts")
    assert all(status.artifact for status in Plan(request).statuses())
    return {
        "work_items": len(files.parquet_files(run.artifacts["segment-wikipedia"].url)),
        "launcher_seconds": ended - began - runner.workers_seconds,
        "of_which_hashing_and_checking_inputs": planned - began,
        "status_seconds": time.perf_counter() - ended,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        **traffic,
        "verdicts": run.artifacts["pairs"].manifest.counts["verdicts"],
    }


def measure(items: int) -> dict[str, Any]:
    with delayed_store(dump_parts(items)) as addresses:
        return in_new_process(launch, *addresses)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "--items", type=int, default=6700, help="number of work items, each 4 MB of bz2 with 1,045 documents"
    )
    arguments = parser.parse_args()
    results = medians([measure(arguments.items) for _ in range(arguments.runs)])
    results["planted_of_each_kind"] = COPIES * (arguments.items - 1)
    results["at_a_tenth"] = measure(max(arguments.items // 10, 1))
    record(arguments.out, ["apache-beam", "gcsfs", "numpy"], {**results, "delay_seconds": DELAY_SECONDS})


if __name__ == "__main__":
    main()
