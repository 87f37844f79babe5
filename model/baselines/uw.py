"""The language-model features of Schwartz et al. 2017, and their whole system."""

import numpy as np

from common.cases import Case
from common.job import Job
from model.baselines.logistic import Learned, Logistic, Standardised
from model.evaluation.neural import Neural


class Likelihoods(Standardised):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._model = Neural(job)

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        """log p(ending | story), log p(ending), and their difference."""
        scores = self._model.score(cases)
        totals, gains = np.concatenate(scores["sum"]), np.concatenate(scores["pmi"])
        return np.column_stack([totals, totals - gains, gains])


class LanguageModelFeatures(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job, [Likelihoods(job)])


class Combined(Logistic):
    def __init__(self, job: Job) -> None:
        from model.baselines.style import StyleFeatures  # It needs spaCy, which the other system here does not.

        super().__init__(job, [StyleFeatures(job), Likelihoods(job)])
