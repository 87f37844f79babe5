"""A system's scores to choices, accuracies and the two files that record them."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import pyarrow as pa

from common import files
from common.tables import Case, read_answers, write_table

METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.parquet"
PREDICTIONS = pa.schema(
    {
        "system": pa.string(),
        "rule": pa.string(),
        "split": pa.string(),
        "id": pa.string(),
        "choice": pa.int8(),
        "score_1": pa.float64(),
        "score_2": pa.float64(),
    }
)

# By rule, the two endings' scores for each case.
Scores = dict[str, list[Sequence[float]]]


def choose(case: Case, scores: Sequence[float]) -> int:
    """A tie goes by the endings' text, so that swapping them always swaps the choice."""
    return 1 if (scores[0], case.endings[0]) >= (scores[1], case.endings[1]) else 2


def wilson_interval(right: int, n: int) -> tuple[float, float]:
    """The 95% interval of an accuracy."""
    z = NormalDist().inv_cdf(0.975)
    centre, spread = right + z**2 / 2, z * math.sqrt(right * (n - right) / n + z**2 / 4)
    return max(0.0, (centre - spread) / (n + z**2)), min(1.0, (centre + spread) / (n + z**2))


class Results:
    def __init__(self, system: str, headline: str, supervised: bool = False) -> None:
        self.system, self.headline, self.supervised = system, headline, supervised
        self.predictions: list[dict[str, Any]] = []

    def add(self, split: str, cases: list[Case], scores: Scores) -> None:
        for rule, own in scores.items():
            for case, pair in zip(cases, own, strict=True):
                row = (self.system, rule, split, case.id, choose(case, pair), *pair)
                self.predictions.append(dict(zip(PREDICTIONS.names, row, strict=True)))

    def write(self, folder: str, cloze: str) -> None:
        """The answers are read only here, once every choice is made."""
        choices: dict[tuple[str, str], list[int]] = {}
        for row in self.predictions:
            choices.setdefault((row["split"], row["rule"]), []).append(row["choice"])
        metrics = [
            self._metric(split, rule, sum(map(int.__eq__, chosen, answers)), len(answers))
            for (split, rule), chosen in choices.items()
            if (answers := read_answers(cloze, split))
        ]
        write_table(f"{folder}/{PREDICTIONS_FILE}", [pa.Table.from_pylist(self.predictions, PREDICTIONS)], PREDICTIONS)
        files.write_json(f"{folder}/{METRICS_FILE}", metrics)

    def _metric(self, split: str, rule: str, right: int, n: int) -> dict[str, Any]:
        low, high = wilson_interval(right, n)
        return {
            "system": self.system,
            "rule": rule,
            "split": split,
            "n": n,
            "accuracy": right / n,
            "ci_low": low,
            "ci_high": high,
            "supervised": self.supervised,
            "headline": rule == self.headline,
        }
