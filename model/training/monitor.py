"""Records training curves for the progress display, TensorBoard and the report."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager

from common import files
from common.events import Progress, note

CURVES_FILE = "curves.json"
# The context gain is how much the true context lowers the held-out loss, in nats per token. A gain below this threshold
# counts as no gain. Even a small network that learns to use its context passes the threshold within a thousand steps.
MIN_CONTEXT_GAIN = 0.002
LogRecord = dict[str, float]

_FORMATS = {
    "loss": "loss {:.3f}",
    "perplexity": "held-out perplexity {:.1f}",
    "bits_per_byte": "{:.3f} bits/byte",
    "context_gain": "context gain {:.3f}",
    "validation_accuracy": "validation accuracy {:.1%}",
    "pairs_per_second": "{:,.0f} pairs/s",
    "data_wait": "{:.1%} waiting for data",
}


class Monitor:
    """Collects the points of the training curves, reports progress, and writes the curves to the `logs` folder."""

    def __init__(self, logs: str, steps: int, step: int, pairs: int, points: list[LogRecord]) -> None:
        self.logs = logs
        self.points = points
        self._progress = Progress(steps, "steps", step)
        self._latest: LogRecord = {}
        self._saved_point_count = 0
        self.start_interval(pairs)

    def start_interval(self, pairs: int) -> None:
        self._interval_start = time.monotonic()
        self._pairs_before = pairs
        self._seconds_waited = 0.0

    @contextmanager
    def waiting_for_data(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds_waited += time.monotonic() - started

    def speed(self, pairs: int) -> LogRecord:
        """Returns the throughput, and the fraction of time spent waiting for data, since the interval's start."""
        seconds = time.monotonic() - self._interval_start
        return {"pairs_per_second": (pairs - self._pairs_before) / seconds, "data_wait": self._seconds_waited / seconds}

    def record(self, step: int, values: LogRecord) -> None:
        self.points.append({"step": step, "time": time.time(), **values})
        self._latest |= values

    def steps_without_context_gain(self) -> int:
        """Returns the number of steps since the context gain last reached MIN_CONTEXT_GAIN.

        If the gain has never reached it, the count starts at the first held-out evaluation.
        """
        measured = [point for point in self.points if "context_gain" in point]
        if not measured:
            return 0
        with_gain = [point for point in measured if point["context_gain"] >= MIN_CONTEXT_GAIN]
        since = with_gain[-1] if with_gain else measured[0]
        return int(measured[-1]["step"] - since["step"])

    def advance(self) -> None:
        shown = (text.format(self._latest[name]) for name, text in _FORMATS.items() if name in self._latest)
        self._progress.advance(1, ", ".join(shown))

    def save(self) -> None:
        if self._saved_point_count == len(self.points):
            return
        self._saved_point_count = len(self.points)
        files.write_json(f"{self.logs}/{CURVES_FILE}", self.points)
        try:
            events = _tensorboard_events(self.points)
        except ImportError:
            if len(self.points) <= 1:
                note("tensorboard is not installed, so no event file is written")
        else:
            files.write_bytes(f"{self.logs}/events.out.tfevents.0.storycloze", events)


def _tensorboard_events(points: list[LogRecord]) -> bytes:
    """Returns a whole TensorBoard event file.

    The file is always rewritten, because object stores cannot append, and because appending after a resume would log
    some steps twice.
    """
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    file = io.BytesIO()
    writer = RecordWriter(file)
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for point in points:
        values = [Summary.Value(tag=name, simple_value=point[name]) for name in _FORMATS if name in point]
        event = Event(wall_time=point["time"], step=int(point["step"]), summary=Summary(value=values))
        writer.write(event.SerializeToString())
    return file.getvalue()
