"""Implements the two baselines that take the mean of word vectors."""

import numpy as np
from sklearn.preprocessing import normalize

from common.cases import Case
from common.job import Config
from model.baselines.logistic import DenseFeatures, Learned, Logistic
from model.baselines.vectors import WordVectors
from model.evaluation.system import Scores, System, endings_of


class WordSimilarity(System):
    """Scores an ending by the cosine similarity of its mean word vector and the story's mean word vector."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._vectors = WordVectors(config.inputs["vectors"])
        self.note = self._vectors.note

    def score(self, cases: list[Case]) -> Scores:
        return {"score": list(map(self._cosines, cases))}

    def _cosines(self, case: Case) -> list[float]:
        story, *endings = normalize(self._vectors.means([" ".join(case.context), *case.endings]))
        return [float((ending * story).sum()) for ending in endings]


class MeanVector(DenseFeatures):
    def __init__(self, vectors: WordVectors) -> None:
        super().__init__()
        self._vectors = vectors

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return self._vectors.means(endings_of(cases))


class MeanEmbedding(Logistic):
    """Fits a logistic regression on the ending's mean word vector, and ignores the story."""

    def __init__(self, config: Config) -> None:
        vectors = WordVectors(config.inputs["vectors"])
        super().__init__(config, [MeanVector(vectors)])
        self.note = vectors.note
