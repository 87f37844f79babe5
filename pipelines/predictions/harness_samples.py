"""The samples that lm-evaluation-harness logs of a multiple-choice task, with --log_samples."""

import re
from dataclasses import replace

from common.errors import InputError
from common.tables import Case
from common.text import story_key
from pipelines.predictions.records import Predictions, highest, loose_id, on_ties, rows_by_case, scores_in
from pipelines.stories.answers import without_zero_fraction
from pipelines.stories.columns import Table
from pipelines.stories.grids import Row

_SCORE = re.compile(r"filtered_resps\[\d+\]\[0\]")
# Older releases log a request as a list.
_CONTINUATION = re.compile(r"arguments(\.gen_args_\d+\.arg_1|\[\d+\]\[1\])")
_ID = re.compile(r"doc\.(\w*id|ind|idx)", re.IGNORECASE)


def is_harness_log(header: list[str]) -> bool:
    return "doc_id" in header and any(name.startswith("filtered_resps") for name in header)


def read_samples(url: str, header: list[str], rows: list[Row], cases: list[Case], answers: list[int]) -> Predictions:
    table = Table(url, rows, {name: index for index, name in enumerate(header)}, header)
    if not (score_columns := list(filter(_SCORE.fullmatch, header))):
        raise InputError(f"{url} has no log-likelihoods. Give the samples of a multiple_choice task.")
    if id_column := _column_of_ids(table, cases):
        ids, matched_by = [case.id for case in cases], f"`{id_column}`"
    else:
        id_column, ids, matched_by = "doc_id", list(map(str, range(len(cases)))), "`doc_id`, a case's place from 0"
    rows = rows_by_case(replace(table, columns={"id": table.columns[id_column]}), ids)
    _require_same_endings(table, rows, cases)
    scores = [scores_in(table, row, case, score_columns) for row, case in zip(rows, cases, strict=True)]
    remark = f"the harness's samples were matched by {matched_by}, and chosen by log-likelihood, as for `acc`"
    choices = list(map(highest, scores))
    return Predictions(choices, scores, remarks=(remark, *on_ties(scores), *_on_answers(table, rows, choices, answers)))


def _on_answers(table: Table, rows: list[Row], choices: list[int], answers: list[int]) -> list[str]:
    """The harness has marked each choice by answers of its own."""
    marks = [without_zero_fraction(table.cell(row, "acc")) for row in rows]
    judged = zip(marks, choices, answers, strict=True)
    if differing := sum(mark in ("0", "1") and int(mark) != (choice == answer) for mark, choice, answer in judged):
        return [f"warning: its own `acc` disagrees with the cases' answers on {differing:,} cases"]
    return []


def _column_of_ids(table: Table, cases: list[Case]) -> str | None:
    """One that holds the cases' own ids, unless those repeat or only number them."""
    ids = {loose_id(case.id) for case in cases}
    if len(ids) < len(cases) or all(case.id == str(number) for number, case in enumerate(cases, 1)):
        return None
    for name in filter(_ID.fullmatch, table.header):
        if sum(loose_id(table.cell(row, name)) in ids for row in table.rows) > len(table.rows) / 2:
            return name
    return None


def _require_same_endings(table: Table, rows: list[Row], cases: list[Case]) -> None:
    """A task may tidy some endings or ask for letters, but mostly other text means another set or order."""
    columns = list(filter(_CONTINUATION.fullmatch, table.header))
    different = []
    for row, case in zip(rows, cases, strict=True):
        asked, ending = story_key([table.cell(row, name) for name in columns[:1]]), story_key(case.endings[:1])
        if len(asked) > 1 and ending not in asked:
            different.append((row, case))
    if len(different) > len(cases) / 2:
        row, case = different[0]
        raise table.refusal(row, f"its endings are not those of the case {case.id!r}. Give the task's own cases")
