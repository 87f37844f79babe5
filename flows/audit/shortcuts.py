"""Cross-validates the shortcuts, and filters out the cases that they solve.

A shortcut is a classifier that sees only a superficial feature of each ending, such as its length.
"""

from collections.abc import Collection

import numpy as np
from threadpoolctl import threadpool_limits

from common.cases import Case
from flows.audit.case_groups import CaseGroups
from flows.audit.classifier import CrossValidator
from flows.audit.features import shortcut_features, word_features
from model.evaluation.system import by_case

# A shortcut's margin is the number of cases that it solves, minus the number that guessing would solve.
# A shortcut is at chance if its margin is at most this many standard errors, or at most this fraction of the kept
# cases. Filtering stops when every shortcut is at chance.
TOLERATED_STANDARD_ERRORS = 1.0
TOLERATED_FRACTION_OF_CASES = 0.01
# For a margin of 100, one round of filtering drops the 50 cases that the shortcut finds easiest. Dropping 100 at once
# would overshoot, and leave the shortcut's accuracy on the kept cases far below chance.
DROPPED_FRACTION_OF_MARGIN = 0.5
# The name of the extra shortcut that `Shortcuts.filter` builds from its `words`.
GIVEAWAY_SHORTCUT = "giveaway words"


class Shortcuts:
    """The shortcut classifiers of one set. Each group of case indices in `similar` is held out together."""

    def __init__(self, cases: list[Case], answers: list[int], similar: list[list[int]]) -> None:
        self._cases = cases
        self.groups = CaseGroups(cases, similar)
        self._features = shortcut_features(cases)
        self._validator = CrossValidator(cases, answers, self.groups)

    def scores(self, name: str) -> list[list[float]]:
        """Returns the cross-validated probability of each case's endings."""
        return by_case(self._probabilities(name, np.ones(len(self._cases), bool), seed=0).tolist(), self._cases)

    def filter(self, dropped: Collection[int], names: list[str], words: list[str]) -> np.ndarray:
        """Returns a mask of the cases to keep. Removes `dropped`, then easy cases until no named shortcut beats chance.

        This is AFLite (Le Bras et al. 2020): remove the most predictable cases, refit on new folds, and repeat.
        `words` are the giveaway words, which occur mostly in right endings or mostly in wrong ones. They get their own
        classifier, because a classifier over the whole vocabulary can give a strong word too little weight.
        """
        kept = ~np.isin(np.arange(len(self._cases)), list(dropped))
        if words:
            self._features[GIVEAWAY_SHORTCUT] = [word_features(self._cases, words)]
            names = [GIVEAWAY_SHORTCUT, *names]
        unchecked = list(names)
        seed = 0
        while unchecked and kept.any():
            name = unchecked.pop(0)
            seed += 1
            easiest = self._cases_to_drop(name, kept, seed)
            if len(easiest):
                kept[easiest] = False
                # The kept cases have changed, so check every shortcut again, starting with this one.
                unchecked = [name, *(other for other in names if other != name)]
        return kept

    def _cases_to_drop(self, name: str, active: np.ndarray, seed: int) -> np.ndarray:
        """Returns the indices of the cases to remove next, or an empty array if the shortcut is at chance."""
        indices = np.flatnonzero(active)
        probabilities = self._probabilities(name, active, seed)
        chance = self._validator.chance[active]
        margin = (self._validator.credit(probabilities)[active] - chance).sum()
        standard_error = np.sqrt((chance * (1 - chance)).sum())
        tolerated_margin = max(TOLERATED_STANDARD_ERRORS * standard_error, TOLERATED_FRACTION_OF_CASES * len(indices))
        if margin <= tolerated_margin:
            return indices[:0]
        predictability = self._validator.right_share(probabilities)[active] - chance
        easiest_first = indices[np.argsort(-predictability, kind="stable")]
        return easiest_first[: int(np.ceil(DROPPED_FRACTION_OF_MARGIN * margin))]

    def _probabilities(self, name: str, active: np.ndarray, seed: int) -> np.ndarray:
        # Use one thread. More would not speed up the optimizer at these vector sizes, and would change its rounding.
        with threadpool_limits(1):
            return self._validator.probabilities(self._features[name], active, seed)
