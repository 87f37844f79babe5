"""Collects every system's predictions, and checks them against the answers.

A system is a model or baseline, and a set is a collection of cases. The shuffled-context control scores each case again
with the story of another case, and its choices are in the column `swapped_choice`.
"""

from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from common import files
from common.cases import NO_CHOICE, Case, correct_choices
from common.migrations import upgrade_details
from common.tables import main_set, read_answers, read_cases
from flows.graph.stage import role_of
from flows.report.statistics import Comparison, compare_all, holm
from model.evaluation.results import (
    CONTAMINATED,
    DETAILS_FILE,
    METRICS_FILE,
    PREDICTIONS,
    Metric,
    accuracy,
    clean_accuracy,
    read_predictions,
)
from pipelines.overlap.stage import read_overlaps


class Outcomes:
    """Every system's predictions on one set. `shown` names the systems to report, in order."""

    def __init__(self, name: str, cases: list[Case], answers: list[int] | None, shown: list[str]) -> None:
        self.name = name
        self.cases = cases
        self.answers = answers
        self._shown = shown
        # Each system's headline rule: its default scoring rule, which is the first rule added for it.
        self.headline: dict[str, str] = {}
        # Maps (system, rule) to a table of predictions for each seed.
        self._predictions: dict[tuple[str, str], list[pa.Table]] = {}
        # Whether each system was trained on labelled cases, of this set or another. Absent if unknown.
        self.supervised: dict[str, bool] = {}
        # The systems whose pretrained model was trained on text of this benchmark.
        self.contaminated: set[str] = set()
        # By system, the indices of the cases that occur in the training text.
        self.overlapping: dict[str, set[int]] = {}
        # By system, its description. Only `compare` and `audit` fill this in.
        self.about: dict[str, str] = {}
        # By system, any caveats about its accuracy.
        self.notes: dict[str, str] = {}

    def add(self, system: str, rule: str, predictions: pa.Table) -> None:
        """Adds one seed's predictions: a row for each case, with `choice`, `scores` and `swapped_choice`."""
        self.headline.setdefault(system, rule)
        self._predictions.setdefault((system, rule), []).append(predictions)

    def with_systems(self, other: "Outcomes", labels: dict[str, str]) -> "Outcomes":
        """Returns a copy that also has the systems of `other`, marked as supervised. `labels` gives their new names."""
        joined = Outcomes(self.name, self.cases, self.answers, [*labels.values(), *self._shown])
        joined.supervised = self.supervised | dict.fromkeys(labels.values(), True)
        joined.contaminated = self.contaminated
        joined.about = dict(self.about)
        joined.notes = self.notes
        joined.overlapping = self.overlapping
        for source, names in ((other, labels), (self, {name: name for name in self.systems})):
            for name, label in names.items():
                joined.add(label, source.headline[name], source._first_seed(name))
        return joined

    @property
    def systems(self) -> list[str]:
        """Returns the systems that the report shows and that scored this set."""
        return [name for name in self._shown if name in self.headline]

    @property
    def chance(self) -> float:
        return fmean(1 / len(case.endings) for case in self.cases)

    def label(self, system: str) -> str:
        """Returns the system's name, with a warning if the system was trained on text of this benchmark."""
        return f"{system} ({CONTAMINATED})" if system in self.contaminated else system

    def headline_rules(self, systems: list[str]) -> list[str]:
        return [self.headline[system] for system in systems]

    def has_rule(self, system: str, rule: str) -> bool:
        return (system, rule) in self._predictions

    def has_control(self, system: str) -> bool:
        """Returns whether the system also ran the shuffled-context control."""
        return not self._first_seed(system)["swapped_choice"].null_count

    def scores(self, system: str) -> list[list[float] | None]:
        return self._first_seed(system)["scores"].to_pylist()

    def _first_seed(self, system: str) -> pa.Table:
        return self._predictions[system, self.headline[system]][0]

    def column(self, name: str, system: str, rule: str = "") -> np.ndarray:
        """Returns a column of the predictions as [seeds, cases], by default under the headline rule."""
        seeds = self._predictions[system, rule or self.headline[system]]
        return np.array([predictions[name].to_numpy() for predictions in seeds])

    def right(self, system: str, rule: str = "", choice: str = "choice") -> np.ndarray:
        """Returns whether each choice is right, as [seeds, cases]. `choice` names the column of choices."""
        # `swapped_choice` is NaN if the shuffled-context control was not run on this set.
        choices = np.nan_to_num(self.column(choice, system, rule), nan=NO_CHOICE).astype(int)
        return self._is_right[np.arange(len(self.cases)), choices]

    @cached_property
    def _is_right(self) -> np.ndarray:
        """Returns a table [cases, choices] of which choices are right."""
        table = np.zeros((len(self.cases), 1 + max(len(case.endings) for case in self.cases)), bool)
        for row, case, answer in zip(table, self.cases, self.answers or [], strict=True):
            row[correct_choices(case, answer)] = True
        return table

    def figure(self, system: str, choice: str = "choice", rule: str = "") -> Metric:
        """Returns the system's accuracy on all cases, and on the clean cases: those absent from its training text.

        `rule` defaults to the system's headline rule.
        """
        right = self.right(system, rule, choice)
        return mean_accuracy(right) | clean_accuracy(right.mean(0).tolist(), self.overlapping.get(system, ()))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_all({system: self.right(system) for system in self.systems}) if self.answers else []

    @cached_property
    def story_gains(self) -> dict[str, Comparison]:
        """Returns each system's paired test against its shuffled-context control, corrected across systems."""
        gains = {
            system: compare_all({"own": self.right(system), "swapped": self.right(system, choice="swapped_choice")})[0]
            for system in filter(self.has_control, self.systems)
        }
        corrected = holm([gain.p for gain in gains.values()])
        return {system: gain._replace(p=p) for (system, gain), p in zip(gains.items(), corrected, strict=True)}

    def comparison(self, a: str, b: str) -> Comparison:
        comparison = next(pair for pair in self.comparisons if {pair.a, pair.b} == {a, b})
        return comparison if comparison.a == a else comparison.reversed()


class Results:
    """Every system's predictions and metrics on every set.

    `folders` maps each stage to its artifact's folder, and `shown` names the systems to report, in order.
    """

    def __init__(self, folders: dict[str, str], shown: list[str]) -> None:
        cloze = folders["cloze"]
        self.sets = {
            name: Outcomes(name, cases, read_answers(cloze, name), shown) for name, cases in read_cases(cloze).items()
        }
        self.main = self.sets[main_set(self.sets)]
        # Each system's generated endings and explanations.
        self.details: dict[str, dict[str, Any]] = {}
        evaluations = [folder for stage, folder in folders.items() if role_of(stage) == "evaluate"]
        shown_tables = [PREDICTIONS.empty_table()]
        for folder in evaluations:
            if not len(table := read_predictions(folder)):
                continue
            system = table["system"][0].as_py()
            for name, rule in product(table["split"].unique().to_pylist(), table["rule"].unique().to_pylist()):
                rows = table.filter(pc.and_(pc.equal(table["split"], name), pc.equal(table["rule"], rule)))
                self.sets[name].add(system, rule, rows)
                seen = [index for index, is_seen in enumerate(rows["in_training_text"].to_pylist()) if is_seen]
                self.sets[name].overlapping.setdefault(system, set()).update(seen)
            if system not in self.details:
                self.details[system] = upgrade_details(files.read_json(f"{folder}/{DETAILS_FILE}"), self.main.name)
            if system in shown:
                shown_tables.append(table)
        self.predictions = pa.concat_tables(shown_tables)
        self.systems = [name for name in shown if name in self.details]
        searches = [folder for stage, folder in folders.items() if role_of(stage) == "overlap"]
        self.overlaps = {name: read_overlaps(searches, name) for name in self.sets}
        self.metrics = self._metrics_over_seeds(evaluations)
        for metric in self.metrics:
            self.sets[metric["split"]].supervised[metric["system"]] = metric["supervised"]
            if metric.get("contaminated"):
                self.sets[metric["split"]].contaminated.add(metric["system"])

    def _metrics_over_seeds(self, evaluations: list[str]) -> list[Metric]:
        metrics = (metric for folder in evaluations for metric in files.read_json(f"{folder}/{METRICS_FILE}"))
        distinct = {(metric["system"], metric["rule"], metric["split"]): metric for metric in metrics}
        return [
            metric | self._accuracies(self.sets[name], system, rule)
            for shown in self.systems
            for (system, rule, name), metric in distinct.items()
            if system == shown
        ]

    def _accuracies(self, outcomes: Outcomes, system: str, rule: str) -> Metric:
        accuracies = outcomes.figure(system, rule=rule)
        if outcomes.has_control(system):
            accuracies["swapped_accuracy"] = float(outcomes.right(system, rule, "swapped_choice").mean())
        if overlaps := self.overlaps[outcomes.name]:  # A report's metrics compare all systems on the same clean cases.
            accuracies |= clean_accuracy(
                outcomes.right(system, rule).mean(0).tolist(), {each.case for each in overlaps}
            )
        return accuracies

    def clean(self, name: str) -> np.ndarray:
        """Returns whether each case of a set is absent from the training text."""
        return ~np.isin(np.arange(len(self.sets[name].cases)), [overlap.case for overlap in self.overlaps[name]])


def mean_accuracy(right: np.ndarray) -> Metric:
    """Returns the accuracy over seeds, from [seeds, cases]."""
    return accuracy(int(right.sum()) / len(right), right.shape[1]) | {"by_seed": right.mean(1).tolist()}
