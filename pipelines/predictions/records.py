"""A system's predictions, and how a file's rows are matched to the cases by id."""

import math
import re
from collections import Counter
from typing import NamedTuple

from common.errors import InputError
from common.tables import Case
from pipelines.stories.answers import without_zero_fraction
from pipelines.stories.columns import Table
from pipelines.stories.grids import Row

NAMED_IDS = 5


class Predictions(NamedTuple):
    """In the order of the cases. Choices count from 1."""

    choices: list[int]
    scores: list[list[float]] | None = None
    # With another case's story.
    swapped_choices: list[int] | None = None
    # What the reader should know, such as what a column was taken for.
    remarks: tuple[str, ...] = ()


def loose_id(text: str) -> str:
    """A spreadsheet may give 007 back as 7 or 7.0. A leading quote keeps an id from being a formula."""
    text = without_zero_fraction(text.removeprefix("'"))
    return text.lstrip("0") or "0" if text.isdecimal() else text


def rows_by_case(table: Table, ids: list[str]) -> list[Row]:
    """The table's row for each of these ids, which are the cases'."""
    if repeated := [case_id for case_id, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{table.url} cannot be matched to the cases, since they repeat {_named(repeated)}.")
    known, by_loose_id = set(ids), {loose_id(case_id): case_id for case_id in ids}
    rows: dict[str, list[Row]] = {}
    for row in table.rows:
        if not (cell := table.cell(row, "id")):
            raise table.refusal(row, "it has no id. Complete that row or delete it")
        rows.setdefault(cell if cell in known else by_loose_id.get(loose_id(cell), cell), []).append(row)
    faults = {
        "has no row for {}": [case_id for case_id in ids if case_id not in rows],
        "repeats {}": [case_id for case_id, found in rows.items() if len(found) > 1],
        "has {}, which no case has": [case_id for case_id in rows if case_id not in known],
    }
    if problems := [fault.format(_named(found)) for fault, found in faults.items() if found]:
        raise InputError(
            f"{table.url} {'; it '.join(problems)}. Give each case one row. Cases that have no ids are numbered from 1."
        )
    return [rows[case_id][0] for case_id in ids]


def _named(ids: list[str]) -> str:
    more = f" and {len(ids) - NAMED_IDS:,} more" if len(ids) > NAMED_IDS else ""
    return f"the {'ids' if ids[1:] else 'id'} {', '.join(repr(case_id[:80]) for case_id in ids[:NAMED_IDS])}{more}"


def scores_in(table: Table, row: Row, case: Case, roles: list[str]) -> list[float]:
    """One for each of the case's endings: from the first of these columns, or from a list in the only one."""
    if len(roles) == 1:
        cells = re.findall(r"[^\s,\[\]()]+", table.cell(row, roles[0]))
    else:
        cells = [table.cell(row, role).replace(",", ".") for role in roles[: len(case.endings)]]
    try:
        scores = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells]
    except ValueError:
        scores = []
    if len(scores) != len(case.endings) or any(map(math.isnan, scores)):
        raise table.refusal(row, f"the case {case.id!r} has {len(case.endings)} endings, and its scores are {cells}")
    return scores


def highest(scores: list[float]) -> int:
    """A tie goes to the first, as in most tools."""
    return scores.index(max(scores)) + 1


def on_ties(scores: list[list[float]]) -> list[str]:
    ties = sum(row.count(max(row)) > 1 for row in scores)
    return [f"{ties:,} of {len(scores):,} cases are ties, which went to the first ending"] if ties else []
