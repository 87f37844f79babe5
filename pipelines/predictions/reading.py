"""A file of predictions that any tool has made: an id in each row, and a choice or each ending's score."""

from dataclasses import replace
from string import ascii_lowercase

from common.errors import InputError
from common.tables import Case
from pipelines.predictions.harness_samples import is_harness_log, read_samples
from pipelines.predictions.layouts import by_system, table_of
from pipelines.predictions.records import Predictions, highest, on_ties, rows_by_case, scores_in
from pipelines.stories.answers import without_zero_fraction
from pipelines.stories.columns import Table, listed_name
from pipelines.stories.grids import stream_grid


def read_predictions(url: str, cases: list[Case], answers: list[int]) -> dict[str, Predictions]:
    """By system, if the file names several, or else under the empty name. The answers only serve to find mistakes."""
    first, *rows = stream_grid(url, holds_prose=False)
    if is_harness_log(first.cells):
        return {"": read_samples(url, first.cells, rows, cases, answers)}
    tables = by_system(table_of(url, first, rows, cases), cases)
    return {system: _predictions(table, cases, answers) for system, table in tables.items()}


def _predictions(table: Table, cases: list[Case], answers: list[int]) -> Predictions:
    table = replace(table, rows=rows_by_case(table, [case.id for case in cases]))
    score_roles = [role for role in table.columns if role.startswith("score ")]
    scores = [scores_in(table, *pair, score_roles) for pair in zip(table.rows, cases, strict=True) if score_roles]
    if role := next((role for role in ("choice", "label") if role in table.columns), None):
        choices, remarks = _choices(table, role, cases)
    else:
        choices, remarks = list(map(highest, scores)), ["the highest score was taken for the choice", *on_ties(scores)]
    if role == "label" and choices == answers and (unread := _unread_columns(table)):
        raise InputError(
            f"{table.url}: its column {table.header[table.columns[role]]} holds the right answers, and none of "
            f"{', '.join(unread)[:200]} is named as a prediction. Call the one with the choices `prediction`."
        )
    if lower := sum(row[choice - 1] < max(row) for row, choice in zip(scores, choices, strict=False)):
        remarks.append(f"in {lower:,} cases its choice is not the ending with the highest score")
    swapped = [without_zero_fraction(table.cell(row, "swapped")) for row in table.rows]
    swapped_choices = list(map(int, swapped)) if all(map(str.isdecimal, swapped)) else None
    return Predictions(choices, scores or None, swapped_choices, (*remarks, *_on_columns(table)))


def _choices(table: Table, role: str, cases: list[Case]) -> tuple[list[int], list[str]]:
    """Numbers, letters or the endings' text. Numbers count from 1 unless there is a 0."""
    cells = [without_zero_fraction(table.cell(row, role)) for row in table.rows]
    # Endings may themselves be numbers or letters, but choices that are all numbers are taken for places.
    are_endings = all(cell in case.endings for cell, case in zip(cells, cases, strict=True))
    if are_endings and not all(map(str.isdecimal, cells)):
        return [case.endings.index(cell) + 1 for cell, case in zip(cells, cases, strict=True)], []
    first, choices = 0 if "0" in cells else 1, []
    for row, cell, case in zip(table.rows, cells, cases, strict=True):
        numbers = [str(first + place) for place in range(len(case.endings))]
        spellings = (numbers, list(ascii_lowercase[: len(numbers)]), [ending.lower() for ending in case.endings])
        if not (spelling := next((each for each in spellings if cell.lower() in each), None)):
            why = "" if first else f", since line {table.rows[cells.index('0')].number} has a 0"
            wanted = f"a letter, an ending's text, or a number from {first} to {numbers[-1]}{why}"
            raise table.refusal(row, f"its choice is {cell[:80]!r}. It must be {wanted}")
        choices.append(spelling.index(cell.lower()) + 1)
    reaches_last = any(cell == str(len(case.endings)) for cell, case in zip(cells, cases, strict=True))
    is_guess = cells[0].isdecimal() and not reaches_last
    return choices, [f"its choices were taken to count from {first}"] if is_guess else []


def _unread_columns(table: Table) -> list[str]:
    read = {listed_name(table.header[index]) for index in table.columns.values()}
    return [name for name in dict.fromkeys(map(listed_name, table.header)) if name and name not in read]


def _on_columns(table: Table) -> list[str]:
    if not table.header:
        return ["each row was taken for an id and a choice"]
    if "rule" in table.columns:
        rule, split = (table.cell(table.rows[0], role) for role in ("rule", "split"))
        return [f"its rows of the set {split} under the rule {rule} were read"]
    read, unread = dict.fromkeys(listed_name(table.header[i]) for i in table.columns.values()), _unread_columns(table)
    return [f"these columns were read: {', '.join(read)}; and these were not: {', '.join(unread)}"] if unread else []
