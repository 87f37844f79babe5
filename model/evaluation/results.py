"""Scores to choices, choices to accuracies, and the files that record them."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import pyarrow as pa

from common import files
from common.tables import Case, read_answers, write_table

METRICS_FILE, PREDICTIONS_FILE, DETAILS_FILE = "metrics.json", "predictions.parquet", "details.json"
PREDICTIONS = pa.schema(
    {
        "system": pa.string(),
        "rule": pa.string(),
        "split": pa.string(),
        "id": pa.string(),
        "choice": pa.int8(),
        "score_1": pa.float64(),
        "score_2": pa.float64(),
        "swapped_choice": pa.int8(),
        "seed": pa.int32(),
    }
)


class Choice(NamedTuple):
    rule: str
    # The case's place in its set.
    case: int
    id: str
    choice: int
    score_1: float
    score_2: float
    # With another case's story.
    swapped_choice: int | None


def choose(case: Case, scores: Sequence[float]) -> int:
    """A tie goes by the endings' text, so that swapping them always swaps the choice."""
    return 1 if (scores[0], case.endings[0]) >= (scores[1], case.endings[1]) else 2


def accuracy(right: float, n: int) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    z = NormalDist().inv_cdf(0.975)
    centre, spread = right + z**2 / 2, z * math.sqrt(right * (n - right) / n + z**2 / 4)
    low, high = max(0.0, (centre - spread) / (n + z**2)), min(1.0, (centre + spread) / (n + z**2))
    return {"n": n, "accuracy": right / n, "ci_low": low, "ci_high": high}


def write_results(folder: str, cloze: str, system: dict[str, Any], choices: dict[str, list[Choice]]) -> None:
    """Predictions go by split, then by rule, then in the order of the cases."""
    metrics, predictions = [], []
    for split, own in choices.items():
        answers = read_answers(cloze, split)
        for number, rule in enumerate(dict.fromkeys(choice.rule for choice in own)):
            chosen = sorted(choice for choice in own if choice.rule == rule)
            labels = {"system": system["name"], "rule": rule, "split": split}
            predictions += [{**choice._asdict(), **labels, "seed": system["seed"]} for choice in chosen]
            if answers:
                figure = accuracy(sum(choice.choice == answers[choice.case] for choice in chosen), len(answers))
                metrics.append({**labels, **figure, "supervised": system["supervised"], "headline": number == 0})
    write_table(f"{folder}/{PREDICTIONS_FILE}", [pa.Table.from_pylist(predictions, PREDICTIONS)], PREDICTIONS)
    files.write_json(f"{folder}/{METRICS_FILE}", metrics)
