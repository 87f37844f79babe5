"""A file of predictions that any tool has made: an id in each row, and a choice or each ending's score."""

import re
from dataclasses import replace

from common.errors import InputError
from common.tables import Case
from pipelines.predictions.harness_samples import is_harness_log, read_samples
from pipelines.predictions.records import Predictions, highest, loose_id, rows_by_case, scores_in
from pipelines.stories.answers import answers_of, without_zero_fraction
from pipelines.stories.columns import Table, listed_name
from pipelines.stories.grids import Row, stream_grid

# Matched against a header cell in lower case, with only its letters and digits. The first listed is preferred.
_IDS = (r"(input)?storyid", r"(input|case|example|sample|item|question|q|u)?id", r"docid|ind|idx|index")
_CHOICES = (
    r"(model)?(pred|prediction|predicted)(label|choice|ending|answer|index|idx|class)?|ypred",
    r"choice|chosen(ending)?|guess|output|model(answer|choice|output)",
)
# Beside a choice or scores, such a column holds the right answers.
_LABELS = (r"answer(rightending)?|label|ending",)
_SCORE = re.compile(r"(?:score|logprob|logit|loglikelihood|prob|probabilit(?:y|ie)|p)s?(?:ending)?(\d{1,3})")
WANTED_COLUMNS = "a column `id`, and a column `choice` or `prediction`, or `score_1`, `score_2` and so on"


def read_predictions(url: str, cases: list[Case]) -> dict[str, Predictions]:
    """By system, if the file names several; otherwise under the empty name."""
    first, *rows = stream_grid(url, holds_prose=False)
    if is_harness_log(first.cells):
        return {"": read_samples(url, first.cells, rows, cases)}
    table = _with_header(url, first, rows) or _without_header(url, first, rows, cases)
    if {"system", "rule", "split"} <= set(table.header):
        return {system: _predictions(rows, cases) for system, rows in _by_system(table, cases).items()}
    return {"": _predictions(table, cases)}


def _with_header(url: str, header: Row, rows: list[Row]) -> Table | None:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header.cells]

    def place(patterns: tuple[str, ...]) -> int | None:
        return next((i for pattern in patterns for i, name in enumerate(names) if re.fullmatch(pattern, name)), None)

    numbered = [(int(match[1]), i) for i, name in enumerate(names) if (match := _SCORE.fullmatch(name))]
    # Our own files have a list of them all, beside the first two.
    scores = [pair for pair in numbered if "[" in header.cells[pair[1]]] or numbered
    found = {f"score {number}": i for number, (_, i) in enumerate(sorted(scores), 1)} if scores[1:] else {}
    choice = place(_CHOICES if found else (*_CHOICES, *_LABELS))
    if (id_place := place(_IDS)) is None or (choice is None and not found):
        return None
    optional = {"answer": choice, "swapped": place(("swappedchoice",))}
    columns = {"id": id_place, **found, **{role: i for role, i in optional.items() if i is not None}}
    return Table(url, [row for row in rows if row.cells != header.cells], columns, header.cells)


def _without_header(url: str, first: Row, rows: list[Row], cases: list[Case]) -> Table:
    """Two columns, or a JSON object from ids to choices."""
    ids = {loose_id(case.id) for case in cases}
    if loose_id(first.cells[0]) in ids and first.number == 0 and len(rows) == 1:
        pairs = zip(first.cells, rows[0].cells, strict=True)
        return Table(url, [Row(1, list(pair)) for pair in pairs], {"id": 0, "answer": 1}, [])
    if len(first.cells) == 2 and any(loose_id(row.cells[0]) in ids for row in (first, *rows)):
        has_header = loose_id(first.cells[0]) not in ids and not first.cells[1].isdecimal() and len(first.cells[1]) > 1
        return Table(url, rows if has_header else [first, *rows], {"id": 0, "answer": 1}, [])
    raise InputError(
        f"{url}: cannot find the predictions in {', '.join(first.cells)[:200]}. It needs {WANTED_COLUMNS}."
    )


def _by_system(table: Table, cases: list[Case]) -> dict[str, Table]:
    """Of our own predictions.parquet: each system's headline rule and first seed, on the set that has these ids."""
    labels = [table.header.index(name) for name in ("system", "rule", "split", "seed") if name in table.header]
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in table.rows:
        groups.setdefault(tuple(row.cells[index] for index in labels), []).append(row)
    ids = {case.id for case in cases}
    by_set = {key[2]: {table.cell(row, "id") for row in rows} for key, rows in groups.items()}
    if len(alike := [name for name, found in by_set.items() if found == ids]) > 1:
        raise InputError(f"{table.url}: the sets {' and '.join(alike)} have the same ids. Keep only one set's rows.")
    split = min(by_set, key=lambda name: len(by_set[name] ^ ids))
    tables: dict[str, Table] = {}
    for key, rows in groups.items():
        if key[2] == split:
            tables.setdefault(key[0], replace(table, rows=rows))
    return tables


def _predictions(table: Table, cases: list[Case]) -> Predictions:
    table = replace(table, rows=rows_by_case(table, [case.id for case in cases]))
    score_roles = [role for role in table.columns if role.startswith("score ")]
    scores = [scores_in(table, *pair, score_roles) for pair in zip(table.rows, cases, strict=True) if score_roles]
    if "answer" in table.columns:
        choices, remarks = _choices(table, cases)
    else:
        choices, remarks = list(map(highest, scores)), ["the ending with the highest score was taken for the choice"]
    swapped = [without_zero_fraction(table.cell(row, "swapped")) for row in table.rows]
    swapped_choices = list(map(int, swapped)) if all(map(str.isdecimal, swapped)) else None
    return Predictions(choices, scores or None, swapped_choices, (*remarks, *_on_columns(table)))


def _choices(table: Table, cases: list[Case]) -> tuple[list[int], list[str]]:
    """Numbers, letters or the endings' text. Numbers count from 1 unless there is a 0."""
    cells = [without_zero_fraction(table.cell(row, "answer")) for row in table.rows]
    if not (choices := answers_of(table, cases, "0/1" if "0" in cells else "1/2", setting="").numbers):
        raise table.refusal(table.rows[0], "it has no choice")
    if "0" in cells:
        return choices, ["its choices were taken to count from 0"]
    reaches_last = any(cell == str(len(case.endings)) for cell, case in zip(cells, cases, strict=True))
    return choices, [] if reaches_last or not cells[0].isdecimal() else ["its choices were taken to count from 1"]


def _on_columns(table: Table) -> list[str]:
    if not table.header:
        return ["each row was taken for an id and a choice"]
    if {"system", "rule", "split"} <= set(table.header):
        rule, split = (table.rows[0].cells[table.header.index(name)] for name in ("rule", "split"))
        return [f"its rows of the set {split} under the rule {rule} were read"]
    names = list(map(listed_name, table.header))
    read = dict.fromkeys(names[index] for index in table.columns.values())
    unread = [name for name in dict.fromkeys(names) if name and name not in read]
    return [f"these columns were read: {', '.join(read)}; and these were not: {', '.join(unread)}"] if unread else []
