"""Shows the stages' events on standard error: live bars on a terminal, and plain lines otherwise."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from common.redaction import redact
from common.text import printable

PLAIN_SECONDS = 10
NAME_WIDTH = 24


def progress_text(event: dict[str, Any]) -> str:
    done, total, unit, rate = event["done"], event["total"], event["unit"], event["rate"]
    left = timedelta(seconds=round(max(total - done, 0) / rate)) if rate else "unknown time"
    if unit == "bytes":
        amounts = f"{decimal(done)} of {decimal(total)}, {decimal(int(rate))}/s"
    else:
        amounts = f"{done:,} of {total:,} {unit}, {rate:{',.1f' if rate >= 1 else '.2g'}} {unit}/s"
    return ", ".join(filter(None, [amounts, f"{left} left", event["detail"]]))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Goes quiet. Rich would end the program, but a closed pipe is no reason to stop training."""
        self.quiet = True


class Terminal:
    def __init__(self, first_label: str) -> None:
        """Shows a bar with this label until the first event."""
        self._console = _Console(stderr=True, markup=False, highlight=False, emoji=False)
        text = TextColumn("{task.fields[text]}", markup=False, table_column=Column(ratio=1))
        live = self._console.is_terminal
        self._bars = Progress(
            "{task.description}",
            BarColumn(16),
            text,
            console=self._console,
            transient=True,
            disable=not live,
            redirect_stdout=False,
        )
        self._tasks: dict[str, TaskID] = {}
        self._printed: dict[str, float] = {}
        self._first_bar = self._bars.add_task(first_label.ljust(NAME_WIDTH), total=None, text="")

    def __enter__(self) -> "Terminal":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def show(self, stage: str, event: dict[str, Any]) -> None:
        self._bars.update(self._first_bar, visible=False)
        if event["event"] == "progress":
            self._advance(stage, event)
        elif event["event"] != "log":
            if event["event"] == "finished" and stage in self._tasks:
                self._bars.remove_task(self._tasks.pop(stage))
            self._print(stage, event["message"])

    def _advance(self, stage: str, event: dict[str, Any]) -> None:
        if not self._bars.disable:
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(stage.ljust(NAME_WIDTH), text="")
            self._bars.update(
                self._tasks[stage], completed=event["done"], total=event["total"], text=progress_text(event)
            )
        elif time.monotonic() - self._printed.get(stage, 0) >= PLAIN_SECONDS or event["done"] >= event["total"]:
            self._print(stage, progress_text(event))

    def _print(self, stage: str, message: str) -> None:
        self._printed[stage] = time.monotonic()
        with suppress(OSError):  # A closed terminal is no fault of the stage.
            self._console.print(f"{stage.ljust(NAME_WIDTH)} {printable(redact(message))}", soft_wrap=True)
