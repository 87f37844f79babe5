"""Implements the logistic regression that several supervised systems share, and the TF-IDF system built on it.

A case is a story with its candidate endings. Each ending gives one row of features, labelled right or wrong.
"""

from abc import ABC, abstractmethod
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from common.cases import Case, correct_choices
from common.job import Config
from model.evaluation.folds import held_out_masks
from model.evaluation.system import Learner, Scores, by_case, endings_of
from model.tokenizer import words_of

# The inverse regularisation strengths to try, from the strongest regularisation to the weakest.
C_VALUES = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
FOLDS = 10

Learned = dict[str, Any]


class Features(ABC):
    """A feature extractor, which produces one row of numbers per ending."""

    @abstractmethod
    def learn(self, cases: list[Case]) -> Learned:
        """Computes the statistics that `rows` needs. A system merges its extractors' results, so keys must differ."""

    @abstractmethod
    def rows(self, cases: list[Case], learned: Learned) -> Any: ...


class DenseFeatures(Features):
    """Features that are standardised on the training cases. Raw rows are cached, because every fold reuses them."""

    def __init__(self) -> None:
        self._cache: dict[str, list[np.ndarray]] = {}

    def learn_from_text(self) -> Learned:
        """Returns any statistics that `raw_rows` needs from the unlabelled training text."""
        return {}

    @abstractmethod
    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray: ...

    def learn(self, cases: list[Case]) -> Learned:
        learned = self.learn_from_text()
        self._cache |= self._new_rows(cases, learned)
        scaler = StandardScaler().fit([row for case in cases for row in self._cache[repr(case)]])
        return learned | {"mean": scaler.mean_, "spread": scaler.scale_}

    def rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        rows_by_case = self._cache | self._new_rows(cases, learned)
        unscaled = np.array([row for case in cases for row in rows_by_case[repr(case)]])
        return (unscaled - learned["mean"]) / learned["spread"]

    def _new_rows(self, cases: list[Case], learned: Learned) -> dict[str, list[np.ndarray]]:
        if not (uncached := [case for case in cases if repr(case) not in self._cache]):
            return {}
        return dict(zip(map(repr, uncached), by_case(self.raw_rows(uncached, learned), uncached), strict=True))


class Logistic(Learner):
    def __init__(self, config: Config, features: list[Features]) -> None:
        super().__init__(config)
        self.features = features

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        self.learned = {name: value for part in self.features for name, value in part.learn(cases).items()}
        ending_counts = [len(case.endings) for case in cases]
        correct_by_case = map(correct_choices, cases, answers)
        is_right = np.array(
            [
                choice in correct
                for count, correct in zip(ending_counts, correct_by_case, strict=True)
                for choice in range(1, count + 1)
            ]
        )
        case_of_row = np.repeat(np.arange(len(cases)), ending_counts)
        folds = [held_out for held_out in held_out_masks(case_of_row, FOLDS) if held_out.any()]
        regression = _best_regression(self._matrix(cases), is_right, folds)
        self.learned |= {"weights": regression.coef_[0], "bias": regression.intercept_}

    def score(self, cases: list[Case]) -> Scores:
        return {"score": by_case(self._matrix(cases) @ self.learned["weights"] + self.learned["bias"], cases)}

    def _matrix(self, cases: list[Case]) -> sparse.csr_matrix:
        parts = [sparse.csr_matrix(part.rows(cases, self.learned)) for part in self.features]
        matrix = sparse.hstack(parts, "csr")
        # liblinear takes only 32-bit indices.
        matrix.indices = matrix.indices.astype(np.int32)
        matrix.indptr = matrix.indptr.astype(np.int32)
        return matrix


def _best_regression(matrix: sparse.csr_matrix, is_right: np.ndarray, folds: list[np.ndarray]) -> LogisticRegression:
    """Tries C_VALUES in order until the cross-validated loss rises, and fits on all rows with the best C so far.

    `folds` has each fold's mask of held-out rows. C is chosen by the total loss over all folds, because accuracy, or
    the loss on a single fold, is too noisy.
    """

    def fit_regression(c: float, rows: Any) -> LogisticRegression:
        return LogisticRegression(C=c, solver="liblinear", random_state=0).fit(matrix[rows], is_right[rows])

    @cache
    def held_out_loss(c: float) -> float:
        logits = np.empty(len(is_right))
        for held_out in folds:
            logits[held_out] = fit_regression(c, ~held_out).decision_function(matrix[held_out])
        return np.logaddexp(0, np.where(is_right, -logits, logits)).sum()

    for c, next_c in pairwise(C_VALUES):
        if held_out_loss(next_c) > held_out_loss(c):
            return fit_regression(c, slice(None))
    return fit_regression(C_VALUES[-1], slice(None))


class TfIdf(Features):
    def learn(self, cases: list[Case]) -> Learned:
        vectorizer = TfidfVectorizer(analyzer=words_of).fit(endings_of(cases))
        return {"words": vectorizer.get_feature_names_out().tolist(), "idf": vectorizer.idf_}

    def rows(self, cases: list[Case], learned: Learned) -> Any:
        vectorizer = TfidfVectorizer(analyzer=words_of, vocabulary=learned["words"])
        vectorizer.idf_ = learned["idf"]
        return vectorizer.transform(endings_of(cases))


class BagOfWords(Logistic):
    def __init__(self, config: Config) -> None:
        super().__init__(config, [TfIdf()])
