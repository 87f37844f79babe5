"""The events with which a stage reports its progress to the launcher: the process that started the stage.

Events are JSON lines in a separate file, because a user's code can print anything to standard output. A plain file
also works across a container's boundary, and several training processes can append to it.
"""

import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# A function that shows one message to the user.
Log = Callable[[str], None]

# The file descriptor of the events file, or None outside a stage's process.
_channel: int | None = None


def events_path(job_path: str) -> str:
    return f"{job_path}.events"


def open_channel(job_path: str) -> None:
    """Opens the job's events file, so that later calls to `emit` reach the launcher."""
    global _channel
    _channel = os.open(events_path(job_path), os.O_WRONLY | os.O_APPEND)


def emit(event: str, **fields: Any) -> None:
    """Sends an event to the launcher. Outside a stage's process, the event's message is logged instead."""
    if _channel is not None:
        with suppress(OSError):  # Drop the event if the disk is full, so that training can save its checkpoint.
            os.write(_channel, json.dumps({"event": event, **fields}).encode() + b"\n")
    elif "message" in fields:
        logging.getLogger("storycloze").warning(fields["message"])


def note(message: str) -> None:
    """Logs a message. In distributed training, only the first process on each machine logs it."""
    if os.environ.get("LOCAL_RANK", "0") == "0":
        emit("note", message=message)


class Progress:
    """Reports the progress of long work, at most once a second."""

    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        self.total = total
        self.unit = unit
        self.done = done
        self._done_at_start = done
        self._started = self._reported = time.monotonic()

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self.done += amount
        now = time.monotonic()
        if now - self._reported >= 1 or self.done >= self.total:
            self._reported = now
            rate = (self.done - self._done_at_start) / max(now - self._started, 1e-9)
            emit("progress", done=self.done, total=self.total, unit=self.unit, rate=rate, detail=detail)
