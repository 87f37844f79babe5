"""The results of an audit, which checks a set of cases for bad cases and for shortcuts.

A shortcut is a classifier that sees only a superficial feature of each ending, such as its length.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from flows.audit.bad_cases import BadCases
from flows.audit.doubtful import Doubt
from flows.audit.search import SearchResult
from flows.audit.words import GiveawayWord
from flows.report.outcomes import Outcomes
from flows.report.statistics import LEVEL, detectable_lead, holm, p_above_chance
from model.evaluation.results import Metric

# A set is too small to test if a shortcut could beat chance by more than this (20 points) and still go undetected.
MAX_DETECTABLE_EFFECT = 0.2


@dataclass(frozen=True)
class ShortcutResults:
    outcomes: Outcomes
    # Each case's group label. Cases that share a story or an ending have the same label.
    groups: np.ndarray

    @cached_property
    def figures(self) -> dict[str, Metric]:
        """Returns each shortcut's accuracy, confidence interval and Holm-corrected p-value."""
        outcomes = self.outcomes
        uncorrected = []
        for name in outcomes.systems:
            chosen = zip(outcomes.cases, outcomes.column("choice", name)[0], strict=True)
            chance = [case.endings.count(case.endings[choice - 1]) / len(case.endings) for case, choice in chosen]
            uncorrected.append(p_above_chance(outcomes.right(name)[0], np.array(chance), self.groups))
        return {
            name: {field: outcomes.figure(name)[field] for field in ("accuracy", "ci_low", "ci_high")} | {"p": p}
            for name, p in zip(outcomes.systems, holm(uncorrected), strict=True)
        }

    def best_first(self) -> list[str]:
        return sorted(self.figures, key=lambda name: -self.figures[name]["accuracy"])

    @property
    def found(self) -> list[str]:
        """Returns the shortcuts that are significantly above chance, the best first."""
        return [name for name in self.best_first() if self.figures[name]["p"] < LEVEL]

    @property
    def detectable(self) -> float:
        """Returns the smallest margin over chance that the test can reliably detect on this set."""
        return detectable_lead(self.outcomes.chance, self.groups, len(self.figures))

    @property
    def is_too_small(self) -> bool:
        return not self.found and self.detectable > MAX_DETECTABLE_EFFECT

    def as_json(self) -> dict[str, Any]:
        return {
            "n": len(self.groups),
            "chance": self.outcomes.chance,
            "shortcuts": [{"name": name, **figure} for name, figure in self.figures.items()],
            "detectable": self.detectable,
            "too_small": self.is_too_small,
        }


class KeptCases(NamedTuple):
    file: str
    mask: np.ndarray
    # The results of classifiers that are refitted on only the kept cases. None if no case remains.
    shortcuts: ShortcutResults | None


@dataclass(frozen=True)
class Audit:
    # The cases, their answers, and the predictions of any systems that were passed to `--with`.
    entries: Outcomes
    shortcuts: ShortcutResults
    words: list[GiveawayWord]
    bad: BadCases
    doubtful: list[Doubt]
    search: SearchResult
    kept: KeptCases | None = None

    def bad_indices(self) -> set[int]:
        """Returns the indices of the cases to drop. Doubtful labels don't count, since the systems may be wrong."""
        return self.bad.to_drop() | {overlap.case for overlap in self.search.overlaps}

    def ids(self, indices: list[int]) -> list[str]:
        return [self.entries.cases[index].id for index in indices]

    def flagged(self) -> dict[str, list[int]]:
        """Maps each kind of fault that was checked to the indices of the cases that have it."""
        flagged = {
            "duplicates and near-duplicates": [index for group in self.bad.duplicates for index in group],
            "the same text with different answers": [index for group in self.bad.conflicts for index in group],
            "a repeated ending": self.bad.repeated_endings,
            "an empty or missing ending": self.bad.empty_endings,
        }
        ids = Counter(case.id for case in self.entries.cases)
        flagged["a repeated id"] = [index for index, case in enumerate(self.entries.cases) if ids[case.id] > 1]
        if self.entries.systems:
            flagged["a doubtful label"] = [doubt.case for doubt in self.doubtful]
        if self.search.has_searched:
            flagged["found in the other text"] = sorted({overlap.case for overlap in self.search.overlaps})
        return flagged
