"""Logistic regression on single endings, which the supervised systems share; and the simplest of them."""

from abc import abstractmethod
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from common.tables import Case
from model.evaluation.system import Scores, System
from model.tokenizer import words_of

STRENGTHS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
HELD_OUT_EVERY = 10


def endings_of(cases: list[Case]) -> list[str]:
    return [ending for case in cases for ending in case.endings]


def is_right(answers: list[int]) -> np.ndarray:
    """For each ending."""
    return (np.array(answers)[:, None] == [1, 2]).ravel()


class Logistic(System):
    @abstractmethod
    def describe(self, cases: list[Case]) -> Any:
        """Something for each ending."""

    def transformers(self) -> list[Any]:
        """The scikit-learn steps that turn those descriptions into a matrix."""
        return []

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        self.features = make_pipeline(*self.transformers(), "passthrough")
        matrix, right = self.features.fit_transform(self.describe(cases)), is_right(answers)
        parts = np.arange(len(right)) // 2 % HELD_OUT_EVERY

        def fitted(strength: float, rows: Any) -> LogisticRegression:
            return LogisticRegression(C=strength, solver="liblinear", random_state=0).fit(matrix[rows], right[rows])

        @cache
        def held_out_loss(strength: float) -> float:
            # Accuracy, or one part alone, is too coarse to choose by.
            logits = np.empty(len(right))
            for held in (parts == part for part in set(parts)):
                logits[held] = fitted(strength, ~held).decision_function(matrix[held])
            return np.logaddexp(0, np.where(right, -logits, logits)).sum()

        before_a_rise = (own for own, larger in pairwise(STRENGTHS) if held_out_loss(larger) > held_out_loss(own))
        self.regression = fitted(next(before_a_rise, STRENGTHS[-1]), slice(None))

    def score(self, cases: list[Case]) -> Scores:
        return {
            "score": self.regression.decision_function(self.features.transform(self.describe(cases))).reshape(-1, 2)
        }


class BagOfWords(Logistic):
    def describe(self, cases: list[Case]) -> list[str]:
        return endings_of(cases)

    def transformers(self) -> list[Any]:
        return [TfidfVectorizer(analyzer=words_of)]
