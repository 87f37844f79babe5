"""Defines a system's predictions, and matches a file's rows to the cases by id."""

import math
import re
from collections import Counter
from typing import NamedTuple

from common.cases import NO_CHOICE, Case, choose
from common.errors import InputError
from common.text import printable
from pipelines.reading.tables import TableRow, without_zero_fraction
from pipelines.stories.columns import Table

MAX_LISTED_IDS = 5
# How tools write that there is no value, in lower case.
BLANKS = ("", "none", "null", "nan", "na", "n/a", "<na>")


class Predictions(NamedTuple):
    """Holds a system's predictions in the order of the cases. Choices count from 1."""

    choices: list[int]
    # The rule by which they were chosen.
    rule: str
    scores: list[list[float] | None] | None = None
    # The choices when each case is given another case's story.
    swapped_choices: list[int] | None = None
    # What the reader should know, such as what a column was taken for.
    remarks: tuple[str, ...] = ()


def choices_by_score(cases: list[Case], scores: list[list[float] | None]) -> list[int]:
    return [choose(case, row) if row else NO_CHOICE for case, row in zip(cases, scores, strict=True)]


def normalised_id(text: str) -> str:
    """Normalises an id. A spreadsheet may save 007 as 7 or 7.0, and a leading quote keeps it from being a formula."""
    text = without_zero_fraction(printable(text).removeprefix("'"))
    return text.lstrip("0") or "0" if text.isdecimal() else text


def rows_by_case(table: Table, ids: list[str]) -> list[TableRow]:
    """Returns the table's row for each case id. Cases that share an id take its rows in order."""
    places = list(map(str, range(len(ids) + 1)))
    if ids == places[1:] and {normalised_id(table.cell(row, "id")) for row in table.rows} == set(places[:-1]):
        ids = places[:-1]  # Cases that are only numbered, which pandas and most programs do from 0.
    wanted, by_normalised_id = Counter(ids), {normalised_id(case_id): case_id for case_id in ids}
    rows: dict[str, list[TableRow]] = {}
    for row in table.rows:
        if not (cell := table.cell(row, "id")):
            raise table.error_at(row, "it has no id. Complete that row or delete it")
        rows.setdefault(cell if cell in wanted else by_normalised_id.get(normalised_id(cell), cell), []).append(row)
    checks = {
        "has no row for {}": [case_id for case_id in wanted if case_id not in rows],
        "has fewer rows than there are cases with {}": [key for key in rows if len(rows[key]) < wanted[key]],
        "repeats {}": [case_id for case_id in rows if len(rows[case_id]) > max(1, wanted[case_id])],
        "has {}, which no case has": [case_id for case_id in rows if case_id not in wanted],
    }
    if problems := [message.format(_named(found)) for message, found in checks.items() if found]:
        raise InputError(
            f"{table.url} {'; it '.join(problems)}. Give each case one row. Cases that have no ids are numbered from 1."
        )
    remaining = {case_id: iter(found) for case_id, found in rows.items()}
    matched = [next(remaining[case_id]) for case_id in ids]
    if len(wanted) < len(ids) and matched != table.rows:
        shared = _named([case_id for case_id, count in wanted.items() if count > 1])
        raise InputError(f"{table.url}: several cases have {shared}, so its rows must be in the order of the cases.")
    return matched


def _named(ids: list[str]) -> str:
    more = f" and {len(ids) - MAX_LISTED_IDS:,} more" if len(ids) > MAX_LISTED_IDS else ""
    return f"the {'ids' if ids[1:] else 'id'} {', '.join(repr(case_id[:80]) for case_id in ids[:MAX_LISTED_IDS])}{more}"


def scores_in(table: Table, row: TableRow, case: Case, roles: list[str]) -> list[float] | None:
    """Returns a score for each ending, from these columns or from a list in the only one, or None if all are blank."""
    if len(roles) == 1:
        cells = re.findall(r"[^\s,\[\]()]+", table.cell(row, roles[0]))
    else:
        cells = [table.cell(row, role).replace(",", ".") for role in roles[: len(case.endings)]]
    if all(cell.lower() in BLANKS for cell in cells):
        return None
    try:
        scores = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells]
    except ValueError:
        scores = []
    if len(scores) != len(case.endings) or any(map(math.isnan, scores)):
        raise table.error_at(row, f"the case {case.id!r} has {len(case.endings)} endings, and its scores are {cells}")
    return scores
