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


@dataclass(frozen=True)
class JobGraph:
    label: str
    work: Callable[[Any], Counts]
    items: Sequence[Any]

    def pipeline(self, options: list[str], portable: bool = True) -> beam.Pipeline:
        """Returns a linear pipeline, since Dask runs only the last of two terminal branches, and has no metrics."""
        pipeline, work = beam.Pipeline(options=PipelineOptions(options)), self.work
        items = pipeline | "List work items" >> beam.Create(self.items, reshuffle=False)
        if portable:
            # Without this, Dataflow fuses the job into one step on one worker.
            items |= "Spread over workers" >> beam.Reshuffle()
        counts = items | self.label >> beam.Map(lambda item: work(item))
        if portable:
            counts | "Count what was kept and dropped" >> beam.Map(_count)
        return pipeline


def _count(counts: Counts) -> None:
    for name, value in _flattened(counts, ""):
        Metrics.counter("storycloze", name).inc(value)


def _flattened(counts: Counts, prefix: str) -> Iterator[tuple[str, int]]:
    for name, value in counts.items():
        yield from _flattened(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]


class RunningJob:
    """Waits for a pipeline on its own thread, so that the stage can watch the completion markers."""

    def __init__(
        self, run: Callable[[], object], poll_seconds: float, failure: type[StageError] = TransientError
    ) -> None:
        self.error: StageError | None = None
        self._poll_seconds, self._failure = poll_seconds, failure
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
            self.error = self._failure(f"The Beam job failed: {str(error)[-1000:]}") if error else None
            self._ended.set()

    def wait(self) -> bool:
        return self._ended.wait(self._poll_seconds)
