"""Reads a file of predictions from any program: an id in each row, and a choice or each ending's score."""

from dataclasses import replace
from itertools import chain, islice

from common.cases import ACC_NORM, NO_CHOICE, Case, is_tie, per_character
from common.errors import InputError
from pipelines.predictions.choices import ChoiceColumn, IndexBase
from pipelines.predictions.harness_samples import is_harness_sample, read_samples
from pipelines.predictions.layouts import by_system, detect_columns
from pipelines.predictions.records import Predictions, choices_by_score, rows_by_case, scores_in
from pipelines.reading.formats import Content
from pipelines.reading.tables import open_records, row_batches
from pipelines.stories.columns import Table, base_name

# The rules of a file that names none.
GIVEN_CHOICES, HIGHEST_SCORE = "given choices", "highest score"


def read_predictions(
    url: str, cases: list[Case], answers: list[int], rule: str = "", choice_base: int | None = None
) -> dict[str, Predictions]:
    """Returns the predictions by system, or under the empty name if the file names none.

    A file that lacks the wanted rule gives its own. The answers only serve to recognise a column that repeats them.
    """
    with open_records(url, Content.LABELS) as records:
        top = list(islice(records, 1))
        if any(map(is_harness_sample, top)):
            return {"": read_samples(url, chain(top, records), cases, answers, rule)}
        first, *rows = next(row_batches(url, chain(top, records)))
    tables = by_system(detect_columns(url, first, rows, cases), cases, rule)
    predictions = {}
    for name, table in tables.items():
        system = _SystemRows(table, cases, answers)
        predictions[name] = system.predictions(system.index_base(choice_base), rule)
    return predictions


class _SystemRows:
    def __init__(self, table: Table, cases: list[Case], answers: list[int]) -> None:
        self._table = table = replace(table, rows=rows_by_case(table, [case.id for case in cases]))
        self._cases, self._answers = cases, answers
        score_roles = [role for role in table.columns if role.startswith("score ")]
        self._scores = [
            scores_in(table, *pair, score_roles) for pair in zip(table.rows, cases, strict=True) if score_roles
        ]
        role = next((role for role in ("choice", "label") if role in table.columns), None)
        self._column = ChoiceColumn(table, role, cases) if role else None

    def index_base(self, choice_base: int | None) -> IndexBase:
        """Returns the base that this system's own rows show. Other systems may come from other programs."""
        if not self._column or not self._column.numbers:
            return IndexBase(1, "")
        if base := self._column.base(self._scores, self._answers):
            if choice_base in (None, base.number):
                return base
            return base._replace(evidence=f"{base.evidence or 'one is the last number'}, whatever --choice-base says")
        if choice_base is not None:
            return IndexBase(choice_base, "--choice-base says so")
        system = self._table.cell(self._table.rows[0], "system")
        choices = f"the choices of {system}" if system else "its choices"
        raise InputError(
            f"{self._table.url}: nothing shows whether {choices} count from 0 or from 1, since none is 0 and none is "
            "the number of endings. Add --choice-base 0 or --choice-base 1, or give the file its scores."
        )

    def predictions(self, base: IndexBase, wanted_rule: str) -> Predictions:
        table, cases, scores = self._table, self._cases, self._scores
        rule = table.cell(table.rows[0], "rule")
        if (rule, wanted_rule) == ("sum", ACC_NORM):
            normalised = [row and per_character(case.endings, row) for case, row in zip(cases, scores, strict=True)]
            return Predictions(choices_by_score(cases, normalised), ACC_NORM, normalised)
        if not self._column:
            return Predictions(
                choices_by_score(cases, scores), rule or HIGHEST_SCORE, scores, None, _column_remarks(table)
            )
        choices = self._column.choices(base.number)
        self._require_no_answer_key(choices)
        remarks = [f"its choices count from {base.number}, since {base.evidence}"] if base.evidence else []
        if lower := sum(
            bool(row and choice and row[choice - 1] < max(row)) for row, choice in zip(scores, choices, strict=False)
        ):
            remarks.append(f"in {lower:,} cases its choice is not the ending with the highest score")
        return Predictions(
            self._without_first_place_ties(choices),
            rule or GIVEN_CHOICES,
            scores or None,
            self._swapped_choices(),
            (*remarks, *_column_remarks(table)),
        )

    def _require_no_answer_key(self, choices: list[int]) -> None:
        table = self._table
        if "label" in table.columns and choices == self._answers and (unread := table.unread_columns()):
            raise InputError(
                f"{table.url}: its column {table.header[table.columns['label']]} holds the right answers, and none of "
                f"{', '.join(unread)[:200]} is named as a prediction. Call the one with the choices `prediction`."
            )

    def _without_first_place_ties(self, choices: list[int]) -> list[int]:
        """Breaks ties again if an argmax gave them all to the first ending, which would reward its position."""
        ties = {
            place: row
            for place, (case, row) in enumerate(zip(self._cases, self._scores, strict=False))
            if row and choices[place] != NO_CHOICE and is_tie(case, row)
        }
        if not ties or any(choices[place] != row.index(max(row)) + 1 for place, row in ties.items()):
            return choices
        by_score = choices_by_score(self._cases, self._scores)
        return [by_score[place] if place in ties else choice for place, choice in enumerate(choices)]

    def _swapped_choices(self) -> list[int] | None:
        if "swapped" not in self._table.columns:
            return None
        choices = ChoiceColumn(self._table, "swapped", self._cases).choices(1)
        return None if NO_CHOICE in choices else choices


def _column_remarks(table: Table) -> tuple[str, ...]:
    if not table.header:
        return ("each row was taken for an id and a choice",)
    if "split" in table.columns:
        return (f"its rows of the set {table.cell(table.rows[0], 'split')} were read",)
    read, unread = dict.fromkeys(base_name(table.header[i]) for i in table.columns.values()), table.unread_columns()
    return (f"these columns were read: {', '.join(read)}; and these were not: {', '.join(unread)}",) if unread else ()
