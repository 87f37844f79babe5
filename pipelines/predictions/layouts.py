"""Detects which columns of a prediction file hold ids, choices and scores, and splits the rows by system."""

import re
from dataclasses import replace

from common.cases import HARNESS_RULES, Case
from common.errors import InputError
from common.migrations import without_old_score_columns
from pipelines.predictions.records import normalised_id
from pipelines.reading.formats import TITLE_LINES
from pipelines.reading.tables import KEYS_ROW, TableRow
from pipelines.stories.columns import Table, normalised_name

# Header patterns, in order of preference. A header cell is first lowercased and reduced to its letters and digits.
_ID_HEADERS = (r"(input)?storyid", r"(input|case|example|sample|item|question|q|u)?id", r"docid|ind|idx|index")
_CHOICE_HEADERS = (
    r"(model)?(preds?|predictions?|predicted)(labels?|choice|ending|answer|index|idx|class)?|ypred|yhat",
    r"choice|chosen(ending)?|guess|output|response|model(answer|choice|output)",
)
# These columns usually hold the correct answers. They are read as choices if the file has no choice or score column.
_LABEL_HEADERS = (r"answer(rightending)?|label|ending",)
_SCORE_HEADER = r"(?:score|logprob|logit|loglikelihood|ll|prob|probabilit(?:y|ie)|p)s?"
# The predictions.parquet that storycloze writes has these columns in addition to `system`.
GROUPING_COLUMNS = ("rule", "split", "seed")
EXPECTED_COLUMNS = (
    "a column `id` (rows are never matched by their order), and either a column `choice` or `prediction`, or the "
    "columns `score_1`, `score_2` and so on"
)


def detect_columns(url: str, first: TableRow, rows: list[TableRow], cases: list[Case]) -> Table:
    """Returns the table, with what each column holds: `id`, `choice` or `label`, `score N`, `swapped`, `system`."""
    for index, header in enumerate([first, *rows[:TITLE_LINES]]):
        if table := _table_with_header(url, header, rows[index:]):
            return table
    return _table_without_header(url, first, rows, cases)


def _table_with_header(url: str, header: TableRow, rows: list[TableRow]) -> Table | None:
    names = list(map(normalised_name, header.cells))

    def column_matching(*patterns: str) -> int | None:
        return next((i for pattern in patterns for i, name in enumerate(names) if re.fullmatch(pattern, name)), None)

    matches = {i: re.fullmatch(rf"{_SCORE_HEADER}(?:ending)?(\d{{1,3}})", name) for i, name in enumerate(names)}
    numbered = sorted((int(match[1]), i) for i, match in matches.items() if match)
    scores = without_old_score_columns(header.cells, [i for _, i in numbered])
    if len(scores) < 2:
        lists = [i for i, cell in enumerate(rows[0].cells if rows else []) if cell.startswith("[")]
        scores = [i for i in lists if i == column_matching(_SCORE_HEADER)]
    choice = column_matching(*_CHOICE_HEADERS)
    detected = {
        "id": column_matching(*_ID_HEADERS),
        "choice": choice,
        "label": column_matching(*_LABEL_HEADERS) if choice is None and not scores else None,
        "swapped": column_matching("swappedchoice"),
        "system": column_matching("system", "model"),
        **{f"score {number}": i for number, i in enumerate(scores, 1)},
    }
    columns = {role: i for role, i in detected.items() if i is not None}
    if "id" not in columns or columns.keys().isdisjoint({"choice", "label", "score 1"}):
        return None
    return Table(url, [row for row in rows if row.cells != header.cells], columns, header.cells)


def _table_without_header(url: str, first: TableRow, rows: list[TableRow], cases: list[Case]) -> Table:
    """Reads two columns as (id, choice), or reads one JSON object that maps ids to choices."""
    ids = {normalised_id(case.id) for case in cases}
    columns = {"id": 0, "choice": 1}
    starts_with_id = normalised_id(first.cells[0]) in ids
    if starts_with_id and first.number == KEYS_ROW and len(rows) == 1:
        return Table(
            url, [TableRow(1, list(pair)) for pair in zip(first.cells, rows[0].cells, strict=True)], columns, []
        )
    if len(first.cells) == 2 and first.cells[0] and any(normalised_id(row.cells[0]) in ids for row in (first, *rows)):
        has_header = not starts_with_id and not first.cells[1].isdecimal() and len(first.cells[1]) > 1
        return Table(url, rows if has_header else [first, *rows], columns, [])
    raise InputError(f"{url} starts with {', '.join(first.cells)[:200]}. The file needs {EXPECTED_COLUMNS}.")


def by_system(table: Table, cases: list[Case], wanted_rule: str) -> dict[str, Table]:
    """Returns each system's rows.

    A file may hold results for several scoring rules, seeds and sets of cases. This selects `wanted_rule` (or the
    system's first rule if it lacks that one), the first seed, and the set whose ids best match the cases.
    """
    grouping = {name: table.header.index(name) for name in GROUPING_COLUMNS if name in table.header}
    if grouping.keys() < set(GROUPING_COLUMNS):
        grouping = {name: index for name, index in grouping.items() if name == "rule"}
    table = replace(table, columns=table.columns | grouping)
    groups: dict[tuple[str, ...], list[TableRow]] = {}
    for row in table.rows:
        groups.setdefault(tuple(table.cell(row, role) for role in ("system", *GROUPING_COLUMNS)), []).append(row)
    if len(groups) < 2 and not grouping:
        return {"": table}
    ids = {case.id for case in cases}
    by_set = {split: {table.cell(row, "id") for row in rows} for (_, _, split, _), rows in groups.items()}
    if len(matching_sets := [name for name, set_ids in by_set.items() if set_ids == ids]) > 1:
        raise InputError(
            f"{table.url}: the sets {' and '.join(matching_sets)} have the same ids. Keep only one set's rows."
        )
    closest_set = min(by_set, key=lambda name: len(by_set[name] ^ ids), default="")
    tables: dict[str, Table] = {}
    preferred_rules = (wanted_rule, "sum") if wanted_rule in HARNESS_RULES else (wanted_rule,)
    for (system, _, split, _), rows in sorted(groups.items(), key=lambda group: group[0][1] not in preferred_rules):
        if split == closest_set:
            tables.setdefault(system, replace(table, rows=rows))
    return {system: tables[system] for system, *_ in groups if system in tables} or {"": table}
