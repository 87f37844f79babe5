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
# The spellings of a missing value, in lower case.
BLANKS = ("", "none", "null", "nan", "na", "n/a", "<na>")


class Predictions(NamedTuple):
    """Holds a system's predictions in the order of the cases. Choices count from 1."""

    choices: list[int]
    # The scoring rule that produced the choices.
    rule: str
    scores: list[list[float] | None] | None = None
    # The choices in the shuffled-context control, where each case is given another case's story.
    swapped_choices: list[int] | None = None
    # Notes for the user, such as how a column was interpreted.
    remarks: tuple[str, ...] = ()


def choices_by_score(cases: list[Case], scores: list[list[float] | None]) -> list[int]:
    return [choose(case, row) if row else NO_CHOICE for case, row in zip(cases, scores, strict=True)]


def normalised_id(text: str) -> str:
    """Returns the id in a form that survives a spreadsheet's changes: `007`, `7.0` and `'7` all become `7`.

    A leading quote is removed because it is only an escape, which stops a spreadsheet from reading a cell as a formula.
    """
    text = without_zero_fraction(printable(text).removeprefix("'"))
    if text.isdecimal():
        return text.lstrip("0") or "0"
    return text


def rows_by_case(table: Table, ids: list[str]) -> list[TableRow]:
    """Returns the table's row for each case id. Cases that share an id take the rows with that id in order."""
    numbers = list(map(str, range(len(ids) + 1)))
    from_0 = numbers[:-1]
    from_1 = numbers[1:]
    if ids == from_1 and {normalised_id(table.cell(row, "id")) for row in table.rows} == set(from_0):
        ids = from_0  # Cases without ids are numbered from 1 here, but from 0 by pandas and most programs.
    wanted = Counter(ids)
    by_normalised_id = {normalised_id(case_id): case_id for case_id in ids}
    rows: dict[str, list[TableRow]] = {}
    for row in table.rows:
        if not (cell := table.cell(row, "id")):
            raise table.error_at(row, "the row has no id. Complete the row or delete it")
        case_id = cell if cell in wanted else by_normalised_id.get(normalised_id(cell), cell)
        rows.setdefault(case_id, []).append(row)
    checks = {
        "has no row for {}": [case_id for case_id in wanted if case_id not in rows],
        "has fewer rows than there are cases with {}": [
            case_id for case_id in rows if len(rows[case_id]) < wanted[case_id]
        ],
        "repeats {}": [case_id for case_id in rows if len(rows[case_id]) > max(1, wanted[case_id])],
        "has {}, which no case has": [case_id for case_id in rows if case_id not in wanted],
    }
    if problems := [message.format(_describe_ids(bad_ids)) for message, bad_ids in checks.items() if bad_ids]:
        raise InputError(
            f"{table.url} {'; it '.join(problems)}. Give each case one row. Cases that have no ids are numbered from 1."
        )
    remaining = {case_id: iter(id_rows) for case_id, id_rows in rows.items()}
    matched = [next(remaining[case_id]) for case_id in ids]
    if len(wanted) < len(ids) and matched != table.rows:
        shared = _describe_ids([case_id for case_id, count in wanted.items() if count > 1])
        raise InputError(f"{table.url}: several cases have {shared}, so the rows must be in the order of the cases.")
    return matched


def _describe_ids(ids: list[str]) -> str:
    more = f" and {len(ids) - MAX_LISTED_IDS:,} more" if len(ids) > MAX_LISTED_IDS else ""
    noun = "ids" if len(ids) > 1 else "id"
    listed = ", ".join(repr(case_id[:80]) for case_id in ids[:MAX_LISTED_IDS])
    return f"the {noun} {listed}{more}"


def scores_in(table: Table, row: TableRow, case: Case, roles: list[str]) -> list[float] | None:
    """Returns a score for each ending, or None if all are blank.

    `roles` names the score columns. If there is only one, its cell must hold a list, such as "[-3.2, -4.1]".
    """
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
        raise table.error_at(
            row,
            f"the case {case.id!r} has {len(case.endings)} endings, but its scores are {cells}. "
            "Give one number for each ending",
        )
    return scores
