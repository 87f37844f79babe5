"""Cross-validates the shortcuts, and filters out the cases that they solve."""

from collections.abc import Collection

import numpy as np
from threadpoolctl import threadpool_limits

from common.cases import Case
from flows.audit.case_groups import CaseGroups
from flows.audit.classifier import CrossValidator
from flows.audit.features import shortcut_features, word_features
from model.evaluation.system import by_case

# Filtering ends once no lead over chance is above both of these: so many standard errors, and this share of the cases.
STANDARD_ERRORS, SMALLEST_LEAD = 1.0, 0.01
# A round removes this share of the cases that make up a lead. Removing them all would end far below chance.
STEP = 0.5
GIVEAWAYS = "giveaway words"


class Shortcuts:
    def __init__(self, cases: list[Case], answers: list[int], similar: list[list[int]]) -> None:
        self._cases = cases
        self.groups = CaseGroups(cases, similar)
        self._features = shortcut_features(cases)
        self._validator = CrossValidator(cases, answers, self.groups)

    def scores(self, name: str) -> list[list[float]]:
        """Returns the cross-validated probability of each case's endings."""
        return by_case(self._probabilities(name, np.ones(len(self._cases), bool), seed=0).tolist(), self._cases)

    def filter(self, dropped: Collection[int], names: list[str], words: list[str]) -> np.ndarray:
        """Returns a mask of the cases that remain without `dropped` and those that these shortcuts solve.

        This is AFLite (Le Bras et al. 2020): remove the most predictable cases, fit again on new folds, and repeat.
        The giveaway `words` get a classifier of their own, since a strong one can hide among all the others.
        """
        kept = ~np.isin(np.arange(len(self._cases)), list(dropped))
        if words:
            self._features[GIVEAWAYS], names = [word_features(self._cases, words)], [GIVEAWAYS, *names]
        unchecked, seed = list(names), 0
        while unchecked and kept.any():
            name, seed = unchecked.pop(0), seed + 1
            if len(easiest := self._easiest(name, kept, seed)):
                kept[easiest] = False
                unchecked = [name, *(other for other in names if other != name)]
        return kept

    def _easiest(self, name: str, active: np.ndarray, seed: int) -> np.ndarray:
        """Returns the places of the cases to remove next: none if the shortcut is at chance."""
        validator, places = self._validator, np.flatnonzero(active)
        probabilities, chance = self._probabilities(name, active, seed), validator.chance[active]
        lead = (validator.credit(probabilities)[active] - chance).sum()
        if lead <= max(STANDARD_ERRORS * np.sqrt((chance * (1 - chance)).sum()), SMALLEST_LEAD * len(places)):
            return places[:0]
        predictability = validator.right_share(probabilities)[active] - chance
        return places[np.argsort(-predictability, kind="stable")[: int(np.ceil(STEP * lead))]]

    def _probabilities(self, name: str, active: np.ndarray, seed: int) -> np.ndarray:
        # The optimizer's vectors are too short to gain from threads, which would also change its rounding.
        with threadpool_limits(1):
            return self._validator.probabilities(self._features[name], active, seed)
