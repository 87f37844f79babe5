"""Shows the stages' events on standard error: live bars on a terminal, and plain lines otherwise."""

import textwrap
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from common.plurals import counted
from common.redaction import redact
from common.text import printable

# If a stage is built for the first time and ends within this many seconds, its start and end are not printed.
# Its other messages are still printed.
QUICK_SECONDS = 10
# The time between progress lines when the output is not a terminal.
PLAIN_LINE_SECONDS = 30
NAME_WIDTH = 24
BAR_WIDTH = 10
INDENT = "    "
# Replaces a space at which a line must not break.
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"

Event = dict[str, Any]


def seconds_left(event: Event) -> int | None:
    return round(max(event["total"] - event["done"], 0) / event["rate"]) if event["rate"] else None


def time_left_text(event: Event) -> str:
    seconds = seconds_left(event)
    return "unknown time left" if seconds is None else f"{timedelta(seconds=seconds)} left"


def amounts_text(event: Event) -> str:
    if event["unit"] == "bytes":
        return f"{decimal(event['done'])} of {decimal(event['total'])}"
    return f"{event['done']:,} of {counted(event['total'], event['unit'])}"


def progress_text(event: Event) -> str:
    rate = event["rate"]
    if event["unit"] == "bytes":
        speed = f"{decimal(int(rate))}/s"
    elif rate >= 1:
        speed = f"{rate:,.1f} {event['unit']}/s"
    else:
        speed = f"{rate:.2g} {event['unit']}/s"
    return ", ".join(filter(None, [amounts_text(event), speed, time_left_text(event), event["detail"]]))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Stops printing. Rich would exit the program, but a closed pipe is no reason to stop training."""
        self.quiet = True


class Terminal:
    def __init__(self, first_label: str) -> None:
        """Shows a bar labelled `first_label` until the first event arrives."""
        self._console = _Console(stderr=True, markup=False, highlight=False, emoji=False)
        text = TextColumn("{task.fields[text]}", markup=False, table_column=Column(ratio=1))
        live = self._console.is_terminal
        self._bars = Progress(
            "{task.description}",
            BarColumn(BAR_WIDTH),
            text,
            console=self._console,
            transient=True,
            disable=not live,
            redirect_stdout=False,
        )
        self._tasks: dict[str, TaskID] = {}
        # By stage, the time of its start or of its latest progress line.
        self._last_printed_at: dict[str, float] = {}
        # The stages whose start has not been printed yet.
        self._unannounced: dict[str, threading.Timer] = {}
        # The stages that ended before their start was printed.
        self._quick_stages: list[str] = []
        self._first_bar = self._bars.add_task(first_label.ljust(NAME_WIDTH), total=None, text="")

    def __enter__(self) -> "Terminal":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        for timer in list(self._unannounced.values()):
            timer.cancel()
        if not self._bars.disable:
            self._bars.stop()
        if self._quick_stages:
            self._print("run", f"built in under {QUICK_SECONDS} s each: {', '.join(self._quick_stages)}", wrap=True)

    def show(self, stage: str, event: Event) -> None:
        self._bars.update(self._first_bar, visible=False)
        if event["event"] == "progress":
            self._advance(stage, event)
        elif event["event"] == "started":
            self._start(stage, event)
        elif event["event"] == "finished":
            self._finish(stage, event)
        elif event["event"] != "log":
            self._print(stage, event["message"])

    def _start(self, stage: str, event: Event) -> None:
        self._last_printed_at[stage] = time.monotonic()
        self._bar(stage)
        if not event["is_first_build"]:  # The reason for a rerun is always worth a line.
            self._print(stage, event["message"])
        elif stage not in self._unannounced:
            timer = threading.Timer(QUICK_SECONDS, self._announce, [stage, event["message"]])
            timer.daemon = True
            self._unannounced[stage] = timer
            timer.start()

    def _announce(self, stage: str, message: str) -> None:
        if self._unannounced.pop(stage, None):
            self._print(stage, message)

    def _finish(self, stage: str, event: Event) -> None:
        if stage in self._tasks:
            self._bars.remove_task(self._tasks.pop(stage))
        if timer := self._unannounced.pop(stage, None):
            timer.cancel()
            self._quick_stages.append(stage)
        else:
            self._print(stage, event["message"])

    def _bar(self, stage: str) -> TaskID:
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage.ljust(NAME_WIDTH), total=None, text="")
        return self._tasks[stage]

    def _advance(self, stage: str, event: Event) -> None:
        text = progress_text(event)
        if not self._bars.disable:
            self._bars.update(self._bar(stage), completed=event["done"], total=event["total"], text=text)
            return
        is_due = (
            stage not in self._last_printed_at or time.monotonic() - self._last_printed_at[stage] >= PLAIN_LINE_SECONDS
        )
        if is_due or (event["done"] >= event["total"] and stage not in self._unannounced):
            self._last_printed_at[stage] = time.monotonic()
            self._print(stage, ", ".join(part.replace(" ", _NO_BREAK_SPACE) for part in text.split(", ")), wrap=True)

    def _print(self, stage: str, message: str, wrap: bool = False) -> None:
        """Prints a message, wrapped on a terminal or if `wrap` is set. Unwrapped lines keep a log file searchable."""
        lines = f"{stage.ljust(NAME_WIDTH)} {printable(redact(message))}".split("\n")
        if wrap or self._console.is_terminal:
            wrapper = textwrap.TextWrapper(
                self._console.width, subsequent_indent=INDENT, break_long_words=False, break_on_hyphens=False
            )
            lines = [wrapper.fill(line).replace(_NO_BREAK_SPACE, " ") for line in lines]
        with suppress(OSError):  # A closed terminal must not make the stage fail.
            self._console.print("\n".join(lines), soft_wrap=True)
