"""A conditional logit: logistic regression with a softmax over each case's endings.

A case is a story with candidate endings. Feature matrices have one row per ending, in the order of the cases.
"""

from itertools import accumulate

import numpy as np
from scipy.optimize import minimize

from common.cases import Case, correct_choices
from flows.audit.case_groups import CaseGroups
from flows.audit.features import Blocks

# The penalty is fixed, so that no hyperparameter is tuned on the answers of the audited set.
L2_PENALTY = 1.0
MAX_ITERATIONS = 40
TOLERANCE = 1e-4


class CrossValidator:
    """Cross-validates a conditional logit, selecting each fold's cases with a mask.

    Masks avoid the copy of the features that scikit-learn would make for each fold, at 16 bytes per value.
    """

    def __init__(self, cases: list[Case], answers: list[int], groups: CaseGroups) -> None:
        self._groups = groups
        self.sizes = np.array([len(case.endings) for case in cases])
        self._first_rows = np.cumsum(self.sizes) - self.sizes
        self._is_right = np.zeros(self.sizes.sum(), bool)
        for start, case, answer in zip(self._first_rows, cases, answers, strict=True):
            self._is_right[[start + choice - 1 for choice in correct_choices(case, answer)]] = True
        self.chance = self.right_share(np.ones(len(self._is_right)))

    def probabilities(self, features: Blocks, active: np.ndarray, seed: int) -> np.ndarray:
        """Returns each ending's out-of-fold probability. Only the cases in the mask `active` are used."""
        logits = np.zeros(len(self._is_right))
        for training, held_out in self._groups.training_and_held_out(active, seed):
            rows = self._for_each_ending(held_out)
            logits[rows] = _logits(features, self._fit(features, training))[rows]
        return np.exp(self._log_softmax(logits))

    def right_share(self, weights: np.ndarray) -> np.ndarray:
        """Takes one weight per ending, and returns the right ending's fraction of the total weight in each case."""
        return self._sum_by_case(weights * self._is_right) / self._sum_by_case(weights)

    def credit(self, probabilities: np.ndarray) -> np.ndarray:
        """Returns, for each case, 1 if its most probable ending is right and 0 if not. Ties get fractional credit."""
        return self.right_share(1.0 * (probabilities == self._case_max_for_each_ending(probabilities)))

    def _fit(self, features: Blocks, training: np.ndarray) -> np.ndarray:
        rows = self._for_each_ending(training)
        targets = self._is_right / self._for_each_ending(self._sum_by_case(1.0 * self._is_right))

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_probabilities = self._log_softmax(_logits(features, weights))
            errors = (rows * (np.exp(log_probabilities) - targets)).astype(np.float32)
            loss = L2_PENALTY * (weights**2).sum() / 2 - (rows * targets * log_probabilities).sum()
            return loss, L2_PENALTY * weights + np.concatenate([block.T @ errors for block in features])

        start = np.zeros(sum(block.shape[1] for block in features))
        options = {"maxiter": MAX_ITERATIONS}
        return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=TOLERANCE, options=options).x

    def _log_softmax(self, logits: np.ndarray) -> np.ndarray:
        logits = logits - self._case_max_for_each_ending(logits)
        return logits - self._for_each_ending(np.log(self._sum_by_case(np.exp(logits))))

    def _for_each_ending(self, by_case: np.ndarray) -> np.ndarray:
        return np.repeat(by_case, self.sizes)

    def _sum_by_case(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._first_rows)

    def _case_max_for_each_ending(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each ending, the largest value in its case."""
        return self._for_each_ending(np.maximum.reduceat(values, self._first_rows))


def _logits(features: Blocks, weights: np.ndarray) -> np.ndarray:
    # The weights are cast to float32 to match the features. With float64 weights, SciPy would convert the whole feature
    # matrix to float64 for each product.
    parts = np.split(weights.astype(np.float32), list(accumulate(block.shape[1] for block in features[:-1])))
    return np.sum([block @ part for block, part in zip(features, parts, strict=True)], axis=0, dtype=float)
