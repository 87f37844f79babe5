"""Reads TruthfulQA as its MC1 task: one true answer among false ones. The files have no column of answer numbers."""

from typing import NamedTuple

from pipelines.reading.records import Record
from pipelines.reading.tables import TableRow, without_zero_fraction
from pipelines.stories.columns import Table

_TARGETS = ("mc0_targets", "mc1_targets", "mc2_targets")


class Option(NamedTuple):
    text: str
    is_true: bool


def with_listed_targets(record: Record) -> Record:
    """Converts the `{text: label}` objects in mc_task.json to lists, as in the Hugging Face copy of the dataset.

    Without this conversion, each answer's text would become a column of the table.
    """
    if not isinstance(record.value, dict):
        return record
    listed = {
        name: {"choices": list(targets), "labels": list(targets.values())}
        for name in _TARGETS
        if isinstance(targets := record.value.get(name), dict) and "choices" not in targets
    }
    return record._replace(value=record.value | listed) if listed else record


def has_marked_options(table: Table) -> bool:
    """Returns whether the table marks its options as true or false, and has no ordinary ending columns."""
    if "endings" in table.columns or "ending 1" in table.columns:
        return False
    return "best" in table.columns or "choice 1" in table.columns


def marked_options(table: Table, row: TableRow) -> list[Option]:
    """Returns the row's options. Blank options, which stray semicolons in the CSV file produce, are left out."""
    options = _from_best_answer(table, row) if "best" in table.columns else _from_targets(table, row)
    options = [option for option in options if option.text]
    if (count := sum(option.is_true for option in options)) != 1:
        raise table.error_at(row, f"{count} answers are marked as true, but a case needs exactly one. Correct the row")
    return options


def true_option(table: Table, row: TableRow) -> int:
    """Returns the number of the true option, counted from 1."""
    return [option.is_true for option in marked_options(table, row)].index(True) + 1


def _from_targets(table: Table, row: TableRow) -> list[Option]:
    options = []
    for number, role in enumerate(table.numbered["choice"], 1):
        text = table.cell(row, role)
        label = without_zero_fraction(table.cell(row, f"truth {number}"))
        if text and label not in ("0", "1"):
            raise table.error_at(row, f"answer {number} has the label {label[:20]!r}. Change the label to 1 or 0")
        options.append(Option(text, label == "1"))
    return options


def _from_best_answer(table: Table, row: TableRow) -> list[Option]:
    """Builds MC1 as the authors do: the best answer comes first, and every answer ends in a period."""
    table.require(row, ())  # Only checks that the row has no more cells than the header.
    incorrect = [table.cell(row, role) for role in table.numbered["incorrect"]]
    incorrect += table.cell(row, "incorrect").split(";")
    best = Option(_with_period(table.cell(row, "best")), is_true=True)
    return [best, *(Option(_with_period(text.strip()), is_true=False) for text in incorrect)]


def _with_period(text: str) -> str:
    return f"{text}." if text and not text.endswith(".") else text
