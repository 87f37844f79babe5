"""Every system's predictions, set against the answers."""

from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from common import files
from common.tables import read_answers, read_cases, read_table
from model.evaluation.results import DETAILS_FILE, METRICS_FILE, PREDICTIONS, PREDICTIONS_FILE, accuracy


class Outcomes:
    def __init__(self, folders: dict[str, str], systems: list[str]) -> None:
        own = [folder for name, folder in folders.items() if name.startswith("evaluate")]
        tables = [read_table(f"{folder}/{PREDICTIONS_FILE}") for folder in own]
        sets = read_cases(folders["cloze"])
        # The test set, if there is one.
        *_, (self.split, self.cases) = sets.items()
        self._answers = {split: read_answers(folders["cloze"], split) for split in sets}
        self.answers = self._answers[self.split]

        self._outcomes: dict[tuple[str, str, str], list[list[dict[str, Any]]]] = {}
        self.details: dict[str, dict[str, Any]] = {}
        self.headline: dict[str, str] = {}
        for folder, table in zip(own, tables, strict=True):
            for key, rows in groupby(table.to_pylist(), lambda row: (row["system"], row["rule"], row["split"])):
                self._outcomes.setdefault(key, []).append(list(rows))
                if key[0] not in self.headline:
                    self.headline[key[0]], self.details[key[0]] = key[1], files.read_json(f"{folder}/{DETAILS_FILE}")
        self.systems = [name for name in systems if name in self.headline]
        shown = (table for table in tables if len(table) and table["system"][0].as_py() in self.systems)
        self.predictions = pa.concat_tables([PREDICTIONS.empty_table(), *shown])
        found = {
            (metric["system"], metric["rule"], metric["split"]): metric
            for folder in own
            for metric in files.read_json(f"{folder}/{METRICS_FILE}")
        }
        self.metrics = [
            metric | self.accuracy(self.right(*key))
            for name in self.systems
            for key, metric in found.items()
            if key[0] == name
        ]

    def column(self, name: str, system: str, rule: str = "", split: str = "") -> np.ndarray:
        """[seeds, cases]; by default under the headline rule, on the split that is shown."""
        repeats = self._outcomes[system, rule or self.headline[system], split or self.split]
        return np.array([[row[name] for row in rows] for rows in repeats])

    def has_rule(self, system: str, rule: str) -> bool:
        return (system, rule, self.split) in self._outcomes

    def right(self, system: str, rule: str = "", split: str = "", choice: str = "choice") -> np.ndarray:
        return self.column(choice, system, rule, split) == self._answers[split or self.split]

    @staticmethod
    def accuracy(right: np.ndarray) -> dict[str, Any]:
        """Of several seeds, the mean."""
        return accuracy(int(right.sum()) / len(right), right.shape[1]) | {"by_seed": right.mean(1).tolist()}
