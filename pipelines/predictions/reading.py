"""Reads a prediction file from any program. Each row has an id, and either a choice or a score for each ending."""

from dataclasses import replace
from itertools import chain, islice

from common.cases import ACC_NORM, NO_CHOICE, Case, is_tie, per_character
from common.errors import InputError
from common.plurals import counted
from pipelines.predictions.choices import ChoiceColumn, IndexBase
from pipelines.predictions.harness_samples import is_harness_sample, read_samples
from pipelines.predictions.layouts import by_system, detect_columns
from pipelines.predictions.records import Predictions, choices_by_score, rows_by_case, scores_in
from pipelines.reading.formats import Content
from pipelines.reading.tables import open_records, row_batches
from pipelines.stories.columns import Table, base_name

# Reported as the scoring rule when the file does not name one.
GIVEN_CHOICES = "given choices"
HIGHEST_SCORE = "highest score"


def read_prediction_file(
    url: str, cases: list[Case], answers: list[int], rule: str = "", choice_base: int | None = None
) -> dict[str, Predictions]:
    """Returns each system's predictions, by system name. The name is empty if the file names no system.

    Args:
        url: The prediction file.
        cases: The cases that were predicted.
        answers: The correct endings. Used only to check the file, for example to recognise a column of answers.
        rule: The scoring rule to read, such as `acc_norm`. If the file lacks that rule, the rule in the file is used.
        choice_base: The number that means the first ending (0 or 1). Used only if it cannot be inferred from the file.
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
        table = replace(table, rows=rows_by_case(table, [case.id for case in cases]))
        self._table = table
        self._cases = cases
        self._answers = answers
        score_roles = [role for role in table.columns if role.startswith("score ")]
        self._scores = [
            scores_in(table, *pair, score_roles) for pair in zip(table.rows, cases, strict=True) if score_roles
        ]
        role = next((role for role in ("choice", "label") if role in table.columns), None)
        self._column = ChoiceColumn(table, role, cases) if role else None

    def index_base(self, choice_base: int | None) -> IndexBase:
        """Returns the number (0 or 1) that means the first ending, with the evidence.

        Only this system's rows are examined, because the file's other systems may come from other programs.
        """
        if not self._column or not self._column.numbers:
            return IndexBase(1, "")
        if base := self._column.base(self._scores, self._answers):
            if choice_base in (None, base.number):
                return base
            evidence = base.evidence or "one choice equals the number of endings"
            return base._replace(evidence=f"{evidence} (--choice-base was ignored)")
        if choice_base is not None:
            return IndexBase(choice_base, "--choice-base says so")
        system = self._table.cell(self._table.rows[0], "system")
        choices = f"the choices of {system}" if system else "the choices"
        raise InputError(
            f"{self._table.url}: cannot tell whether {choices} count from 0 or from 1, since no choice is 0 or equals "
            "the number of endings. Add --choice-base 0 or --choice-base 1, or add the scores to the file."
        )

    def predictions(self, base: IndexBase, wanted_rule: str) -> Predictions:
        table = self._table
        cases = self._cases
        scores = self._scores
        rule = table.cell(table.rows[0], "rule")
        if (rule, wanted_rule) == ("sum", ACC_NORM):
            normalised = [row and per_character(case.endings, row) for case, row in zip(cases, scores, strict=True)]
            return Predictions(choices_by_score(cases, normalised), ACC_NORM, normalised)
        if not self._column:
            return Predictions(
                choices_by_score(cases, scores), rule or HIGHEST_SCORE, scores, None, _column_remarks(table)
            )
        choices = self._column.choices(base.number)
        self._reject_answer_column_as_choices(choices)
        remarks = [f"the choices count from {base.number}, since {base.evidence}"] if base.evidence else []
        below_highest = sum(
            bool(row and choice and row[choice - 1] < max(row)) for row, choice in zip(scores, choices, strict=False)
        )
        if below_highest:
            remarks.append(f"in {counted(below_highest, 'cases')} the choice is not the ending with the highest score")
        return Predictions(
            self._with_unbiased_ties(choices),
            rule or GIVEN_CHOICES,
            scores or None,
            self._swapped_choices(),
            (*remarks, *_column_remarks(table)),
        )

    def _reject_answer_column_as_choices(self, choices: list[int]) -> None:
        table = self._table
        if "label" in table.columns and choices == self._answers and (unread := table.unread_columns()):
            raise InputError(
                f"{table.url}: the column {table.header[table.columns['label']]} holds the correct answers, and none "
                f"of {', '.join(unread)[:200]} is named like a prediction. Rename the column of choices `prediction`."
            )

    def _with_unbiased_ties(self, choices: list[int]) -> list[int]:
        """Returns the choices, with ties broken at random if the file always chose the first of the tied endings.

        Always choosing the first indicates an argmax, which favours earlier positions.
        """
        ties = {
            index: row
            for index, (case, row) in enumerate(zip(self._cases, self._scores, strict=False))
            if row and choices[index] != NO_CHOICE and is_tie(case, row)
        }
        if not ties or any(choices[index] != row.index(max(row)) + 1 for index, row in ties.items()):
            return choices
        by_score = choices_by_score(self._cases, self._scores)
        return [by_score[index] if index in ties else choice for index, choice in enumerate(choices)]

    def _swapped_choices(self) -> list[int] | None:
        """Returns the choices of the shuffled-context control, or None if any is missing."""
        if "swapped" not in self._table.columns:
            return None
        choices = ChoiceColumn(self._table, "swapped", self._cases).choices(1)
        return None if NO_CHOICE in choices else choices


def _column_remarks(table: Table) -> tuple[str, ...]:
    if not table.header:
        return ("each row was read as an id and a choice",)
    if "split" in table.columns:
        return (f"the rows of the set {table.cell(table.rows[0], 'split')} were read",)
    read = dict.fromkeys(base_name(table.header[i]) for i in table.columns.values())
    unread = table.unread_columns()
    return (f"columns read: {', '.join(read)}; columns ignored: {', '.join(unread)}",) if unread else ()
