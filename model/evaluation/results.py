"""Turns scores into choices and accuracies, and reads and writes the result files.

A case is a story with its candidate endings. A scoring rule is one way to compute an ending's score, such as `pmi`. The
results have one accuracy for each set of cases and each rule.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import pyarrow as pa

from common import files
from common.cases import Case, choose, correct_choices, is_tie
from common.migrations import upgrade_predictions
from common.tables import read_answers, read_set, read_table, write_table
from model.evaluation.registry import SystemSpec

METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.parquet"
DETAILS_FILE = "details.json"
CONTAMINATED = "trained on text of this benchmark"
OVERLAP_FIELDS = ("overlapping", "clean_n", "clean_accuracy")
PREDICTIONS = pa.schema(
    {
        "system": pa.string(),
        "rule": pa.string(),
        "split": pa.string(),
        "id": pa.string(),
        "choice": pa.int8(),
        "swapped_choice": pa.int8(),
        "seed": pa.int32(),
        "scores": pa.list_(pa.float64()),
        "in_training_text": pa.bool_(),
    }
)


# An entry of metrics.json, or only its numeric fields.
Metric = dict[str, Any]
# Maps each scoring rule to the scores of one case's endings.
CaseScores = dict[str, list[float]]


class SetScores(NamedTuple):
    """The scores of each case in a set of cases, such as the test set."""

    with_its_story: list[CaseScores]
    # The shuffled-context control. Empty if the control was not run.
    with_another_story: list[CaseScores]


class SetResults(NamedTuple):
    scores: SetScores
    # The number of cases that were too long for the model.
    truncated: int
    # The indices of the cases that occur in the system's training text.
    overlapping: set[int]


def truncation_note(truncated: int, cases: int) -> str:
    return f"{truncated:,} of {cases:,} cases were too long for the model and were truncated, keeping the story's end"


def accuracy(right: float, n: int) -> Metric:
    """Returns the accuracy for `right` correct choices out of `n`, with its 95% Wilson score interval."""
    z = NormalDist().inv_cdf(0.975)
    centre = right + z**2 / 2
    margin = z * math.sqrt(right * (n - right) / n + z**2 / 4)
    low = max(0.0, (centre - margin) / (n + z**2))
    high = min(1.0, (centre + margin) / (n + z**2))
    return {"n": n, "accuracy": right / n, "ci_low": low, "ci_high": high}


def clean_accuracy(right: Sequence[float], overlapping: Collection[int]) -> Metric:
    """Counts the cases that occur in the training text, and returns the accuracy on the remaining (clean) cases.

    `right` has the credit for each case, and `overlapping` has the indices of the cases in the training text. Returns
    {} if `overlapping` is empty.
    """
    if not overlapping:
        return {}
    clean = [credit for index, credit in enumerate(right) if index not in overlapping]
    return dict(zip(OVERLAP_FIELDS, [len(overlapping), len(clean), fmean(clean) if clean else None], strict=True))


def write_results(
    folder: str, cloze: str, system: SystemSpec, by_set: dict[str, SetResults], contaminated: bool
) -> None:
    """Writes the metrics and predictions. Predictions are ordered by set, then by rule, then by case."""
    metrics = []
    predictions = []
    for name, results in by_set.items():
        cases = read_set(cloze, name)
        answers = read_answers(cloze, name)
        rules = list(results.scores.with_its_story[0])
        for rule in rules:
            labels = {"system": system.name, "rule": rule, "split": name}
            rows = list(_prediction_rows(cases, results, rule))
            predictions += [{**row, **labels, "seed": system.seed} for row in rows]
            if answers:
                rows_and_correct = zip(rows, map(correct_choices, cases, answers), strict=True)
                right = [row["choice"] in correct for row, correct in rows_and_correct]
                metric = labels | accuracy(sum(right), len(answers)) | clean_accuracy(right, results.overlapping)
                metric |= {"supervised": system.supervised, "headline": rule == rules[0]}
                metric["ties"] = sum(is_tie(case, row["scores"]) for case, row in zip(cases, rows, strict=True))
                metrics.append(metric | {"truncated": results.truncated, "contaminated": contaminated})
    write_table(f"{folder}/{PREDICTIONS_FILE}", [pa.Table.from_pylist(predictions, PREDICTIONS)], PREDICTIONS)
    files.write_json(f"{folder}/{METRICS_FILE}", metrics)


def _prediction_rows(cases: list[Case], results: SetResults, rule: str) -> Iterator[dict[str, Any]]:
    for index, (case, true_story_scores, control_scores) in enumerate(zip_longest(cases, *results.scores)):
        scores = true_story_scores[rule]
        yield {
            "id": case.id,
            "choice": choose(case, scores),
            "scores": scores,
            "swapped_choice": choose(case, control_scores[rule]) if control_scores else None,
            "in_training_text": index in results.overlapping,
        }


def read_predictions(folder: str) -> pa.Table:
    table = upgrade_predictions(read_table(f"{folder}/{PREDICTIONS_FILE}"))
    return table.select(PREDICTIONS.names).cast(PREDICTIONS)
