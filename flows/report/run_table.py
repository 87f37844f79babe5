"""The table of `storycloze runs` and of a sweep's summary: a heading for each run, and rows for each of its systems."""

import shutil
import textwrap
from collections import Counter
from datetime import datetime
from typing import Any

from common.text import printable
from flows.report.networks import (
    TrainedSystem,
    Training,
    count_text,
    epochs_text,
    heldout_letters,
    perplexity_text,
    time_text,
)
from flows.report.provenance import as_typed
from flows.report.runs import RunSummary, systems_of
from flows.report.tables import overlap_note, system_label

MIN_WIDTH = 80
MAX_WIDTH = 120
# If more settings than this differ, a value that most runs share is listed only once, below the table.
MAX_REPEATED_SETTINGS = 3
MAX_VALUE_LENGTH = 60
_HEADER = [
    ["", "", "tokens", "", "train", "held-out", "validation"],
    ["run / system / stage", "params", "seen", "epochs", "time", "perplexity", "accuracy"],
]
_NOT_SET = "(not set)"
# A list holds the cells of a row. A string is a line that spans all columns.
Line = list[str] | str


def run_table(runs: list[RunSummary], with_commands: bool = False) -> str:
    """Returns the table, wrapped to the width of the terminal."""
    stages = [stage for run in runs for system, _ in systems_of(run) for stage in system.training]
    letters = heldout_letters(stages)
    usual = _usual_settings(runs)
    lines: list[Line] = [*_HEADER]
    for run in runs:
        lines += ["", _heading(run), *_settings_line(run, usual)]
        if with_commands and run["command"]:
            lines.append(f"  $ {run['command']}")
        for system, summary in systems_of(run):
            lines += _system_lines(system, summary, letters)
    if notes := _notes(stages, usual):
        lines += ["", *notes]
    return _laid_out(lines, min(max(shutil.get_terminal_size().columns, MIN_WIDTH), MAX_WIDTH))


def setting_text(value: Any) -> str:
    text = _NOT_SET if value is None else as_typed(value) or '""'
    if len(text) <= MAX_VALUE_LENGTH:
        return text
    half = MAX_VALUE_LENGTH // 2
    return f"{text[:half]}…{text[1 - half :]}"


def _heading(run: RunSummary) -> str:
    name = run["id"] if run["name"] == run["id"] else f"{run['name']} ({run['id']})"
    return f"{name}  {run['state']}  {datetime.fromisoformat(run['started']):%Y-%m-%d %H:%M}"


def _usual_settings(runs: list[RunSummary]) -> dict[str, str]:
    """Returns the values that most runs share, if there are too many settings to repeat them all for each run."""
    keys = runs[0]["settings"]
    if len(keys) <= MAX_REPEATED_SETTINGS:
        return {}
    usual = {}
    for key in keys:
        ((value, count),) = Counter(setting_text(run["settings"][key]) for run in runs).most_common(1)
        if count > len(runs) / 2:
            usual[key] = value
    return usual


def _settings_line(run: RunSummary, usual: dict[str, str]) -> list[str]:
    values = {key: setting_text(value) for key, value in run["settings"].items()}
    listed = [f"{key}={value}" for key, value in values.items() if value != usual.get(key, _NOT_SET)]
    # The name of a sweep's run already lists the swept values, so do not repeat them.
    listed = [assignment for assignment in listed if assignment not in run["name"].split(",")]
    return [f"  with {', '.join(listed)}"] if listed else []


def _system_lines(system: TrainedSystem, summary: dict[str, Any], letters: dict[str | None, str]) -> list[Line]:
    validation = summary["validation"]
    name = system_label(summary) + (f", seed {system.seed}" if system.seed else "")
    totals = [count_text(system.parameters), count_text(system.tokens), "", time_text(system.training)]
    lines: list[Line] = [[f"  {name}", *totals, "", f"{validation['accuracy']:.1%}" if validation else ""]]
    has_several_networks = len({stage.role for stage in system.training}) < len(system.training)
    for stage in system.training:
        cells = [count_text(stage.tokens), epochs_text(stage), time_text([stage]), perplexity_text(stage, letters)]
        lines.append([f"    {stage.stage if has_several_networks else stage.role}", "", *cells, ""])
        if stage.overfitting:
            lines.append(f"      warning: {stage.overfitting}")
    if validation and (note := overlap_note(validation)):
        lines.append(f"    validation cases:{note}")
    return lines


def _notes(stages: list[Training], usual: dict[str, str]) -> list[str]:
    notes = []
    if stages:
        notes.append("A system's tokens and time are the totals of the stages below it.")
    if any(stage.perplexity is not None for stage in stages):
        notes.append("Compare only perplexities with the same letter (same tokenizer, held-out text).")
    if any(stage.training_seconds is None for stage in stages):
        notes.append("~ is the whole stage's time, because the training time was not recorded.")
    if shared := [f"{key}={value}" for key, value in usual.items() if value != _NOT_SET]:
        notes.append(f"Unless a run lists another value: {', '.join(shared)}")
    return notes


def _laid_out(lines: list[Line], width: int) -> str:
    """Aligns the rows and wraps the other lines. A name that is too long for its column gets a line of its own."""
    rows = [line for line in lines if isinstance(line, list)]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    name_width = min(name_width, width - sum(widths) - 2 * len(widths))
    text = []
    for line in lines:
        if isinstance(line, str):
            text += _wrapped(line, width)
            continue
        name, *cells = map(printable, line)
        if len(name) > name_width:
            text += _wrapped(name, width)
            name = ""
        text.append("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip())
    return "\n".join(text)


def _wrapped(line: str, width: int) -> list[str]:
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    return textwrap.wrap(printable(line), width, subsequent_indent=indent, break_on_hyphens=False) or [""]
