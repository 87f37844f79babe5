"""The events with which a stage reports to its launcher.

Events are JSON lines in a file of their own, because a user's code can print anything to standard output. A plain file
also works across a container's boundary, and several training processes can append to it.
"""

import json
import logging
import os
import time
from contextlib import suppress
from typing import Any

# The file descriptor of the events file. Outside a stage's process there is none.
_channel: int | None = None


def events_path(job_path: str) -> str:
    return f"{job_path}.events"


def open_channel(job_path: str) -> None:
    """Sends this process's events to the launcher of that job."""
    global _channel
    _channel = os.open(events_path(job_path), os.O_WRONLY | os.O_APPEND)


def emit(event: str, **fields: Any) -> None:
    if _channel is not None:
        with suppress(OSError):  # A full temporary disk must not keep training from its checkpoint.
            os.write(_channel, json.dumps({"event": event, **fields}).encode() + b"\n")
    elif "message" in fields:
        logging.getLogger("storycloze").warning(fields["message"])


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
