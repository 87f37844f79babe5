"""The JSON lines with which a stage tells its launcher how it is doing."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

EVENT_MARK = '{"event": '


def emit(event: str, **fields: Any) -> None:
    with suppress(BrokenPipeError):  # Training whose launcher has died must still get as far as its checkpoint.
        sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
        sys.stdout.flush()


def note(message: str) -> None:
    """Logs a message. Only the first of a machine's training processes does."""
    if os.environ.get("LOCAL_RANK", "0") == "0":
        emit("note", message=message)


class Progress:
    """Reports long work, at most once a second."""

    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        self.total, self.unit, self.done = total, unit, done
        self._first = done
        self._started = self._reported = time.monotonic()

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self.done += amount
        now = time.monotonic()
        if now - self._reported >= 1 or self.done >= self.total:
            self._reported = now
            rate = (self.done - self._first) / max(now - self._started, 1e-9)
            emit("progress", done=self.done, total=self.total, unit=self.unit, rate=rate, detail=detail)
