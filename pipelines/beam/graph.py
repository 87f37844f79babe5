"""Builds the Beam pipeline, and watches it while it runs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions

from common.errors import StageError, TransientError
from common.job import Counts

LOOPBACK = "127.0.0.1"
# Only the end of a Beam error is shown, since the cause follows a long traceback.
_ERROR_TAIL_CHARACTERS = 1000


@dataclass(frozen=True)
class JobGraph:
    label: str
    work: Callable[[Any], Counts]
    items: Sequence[Any]

    def pipeline(self, options: list[str], for_dask: bool = False) -> beam.Pipeline:
        """Returns the Beam pipeline. It is one chain, since Dask runs only the last output of a branching pipeline.

        With `for_dask`, the reshuffle and the counters are omitted. The Dask runner does not support metrics.
        """
        pipeline = beam.Pipeline(options=PipelineOptions(options))
        work = self.work  # Use a local, so that pickling the lambda below does not pickle `self.items` too.
        items = pipeline | "List work items" >> beam.Create(self.items, reshuffle=False)
        if not for_dask:
            # Without a reshuffle, Dataflow fuses the job into one step on one worker.
            items |= "Spread over workers" >> beam.Reshuffle()
        counts = items | self.label >> beam.Map(lambda item: work(item))
        if not for_dask:
            counts | "Count what was kept and dropped" >> beam.Map(_record_metrics)
        return pipeline


def _record_metrics(counts: Counts) -> None:
    for name, value in _flattened(counts, ""):
        Metrics.counter("storycloze", name).inc(value)


def _flattened(counts: Counts, prefix: str) -> Iterator[tuple[str, int]]:
    for name, value in counts.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


class RunningJob:
    """Waits for a pipeline in a background thread, so that the stage can check which work items have finished."""

    def __init__(
        self, run: Callable[[], object], poll_seconds: float, error_type: type[StageError] = TransientError
    ) -> None:
        self.error: StageError | None = None
        self._poll_seconds = poll_seconds
        self._error_type = error_type
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=[run], daemon=True).start()

    def _run(self, run: Callable[[], object]) -> None:
        try:
            run()
        except BaseException as error:
            self.end(error)
        self.end(None)

    def end(self, error: BaseException | None) -> None:
        if not self._ended.is_set():
            if error:
                self.error = self._error_type(f"The Beam job failed: {str(error)[-_ERROR_TAIL_CHARACTERS:]}")
            self._ended.set()

    def wait(self) -> bool:
        """Waits for at most one polling interval, and returns whether the job has ended."""
        return self._ended.wait(self._poll_seconds)
