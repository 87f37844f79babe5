"""Implements the language-model features of Schwartz et al. 2017, and their full system, which adds style features."""

import numpy as np

from common.cases import Case
from common.job import Config
from model.baselines.logistic import DenseFeatures, Learned, Logistic
from model.evaluation.neural import Neural


class LikelihoodFeatures(DenseFeatures):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self._model = Neural(config)

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        """Returns log p(ending | story), log p(ending), and their difference."""
        scores = self._model.score(cases)
        conditional = np.concatenate(scores["sum"])
        pmi = np.concatenate(scores["pmi"])
        return np.column_stack([conditional, conditional - pmi, pmi])


class LanguageModelFeatures(Logistic):
    def __init__(self, config: Config) -> None:
        super().__init__(config, [LikelihoodFeatures(config)])


class Combined(Logistic):
    def __init__(self, config: Config) -> None:
        from model.baselines.style import StyleFeatures  # Imported late, because only this system needs spaCy.

        super().__init__(config, [StyleFeatures(config), LikelihoodFeatures(config)])
