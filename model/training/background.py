"""Writes files, such as checkpoints, in a background thread while training continues."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class BackgroundWriter:
    """Runs one write at a time. If a write fails, the next call of any method raises its error."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "writer")
        self._current: Future[None] | None = None
        # How long the latest finished write took.
        self.seconds = 0.0

    def submit(self, write: Callable[[], None]) -> None:
        """Starts the write after the previous write has finished, so that copies of the weights do not pile up."""
        self.wait()
        self._current = self._thread.submit(self._timed, write)

    def is_busy(self) -> bool:
        if self._current and self._current.done():
            self.wait()
        return self._current is not None

    def wait(self) -> None:
        current = self._current
        self._current = None
        if current:
            current.result()

    def _timed(self, write: Callable[[], None]) -> None:
        began = time.monotonic()
        write()
        self.seconds = time.monotonic() - began
