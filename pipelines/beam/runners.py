"""Builds the job graph and runs it on the chosen runner."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import grpc._server
from apache_beam.options.pipeline_options import PipelineOptions

from common.errors import PassingError
from common.job import Counts
from pipelines.settings import BeamSettings


class RunningJob:
    """A pipeline on a thread of its own, so that the stage can watch it."""

    def __init__(self, run: Callable[[], None], poll_seconds: float, is_dry: bool = False) -> None:
        self.error: Exception | None = None
        self.is_dry, self._poll_seconds = is_dry, poll_seconds
        self._ended = threading.Event()
        # Beam's local runner would wait for a dead worker for ever. Only the thread that started it notices.
        threading.excepthook = lambda failure: self._end(failure.exc_value)
        threading.Thread(target=self._run, args=[run], daemon=True).start()

    def _run(self, run: Callable[[], None]) -> None:
        run()
        self._end(None)

    def _end(self, error: BaseException | None) -> None:
        if not self._ended.is_set():
            self.error = PassingError(f"The Beam job failed: {str(error)[-1000:]}") if error else None
            self._ended.set()

    def wait(self) -> bool:
        return self._ended.wait(self._poll_seconds)


def build(options: list[str], label: str, work: Callable[[Any], Counts], items: Sequence[Any]) -> beam.Pipeline:
    pipeline = beam.Pipeline(options=PipelineOptions(options))
    (
        pipeline
        | "List work items" >> beam.Create(items, reshuffle=False)
        | "Spread over workers" >> beam.Reshuffle()
        | label >> beam.Map(lambda item: work(item))
    )
    return pipeline


@contextmanager
def start_job(
    settings: BeamSettings, label: str, work: Callable[[Any], Counts], items: Sequence[Any]
) -> Iterator[RunningJob]:
    logging.getLogger().setLevel(logging.ERROR)
    _bind_to_loopback()
    workers = min(settings.workers or os.cpu_count() or 1, len(items))
    # By name, DirectRunner would download another engine where it can, and fall back where it cannot.
    options = [
        "--runner=FnApiRunner",
        "--direct_running_mode=multi_processing",
        f"--direct_num_workers={workers}",
    ]
    pipeline = build([*options, *settings.options], label, work, items)
    yield RunningJob(lambda: pipeline.run().wait_until_finish(), 0.25)


def _bind_to_loopback() -> None:
    """The local runner's gRPC servers have no authentication, and it has no option for their address."""
    bind = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: bind(server, address.replace("[::]", "127.0.0.1"))
