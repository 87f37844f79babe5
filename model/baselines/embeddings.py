"""The two systems that take the mean of word vectors."""

from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler, normalize

from common.job import Job
from common.tables import Case
from model.baselines.logistic import Logistic, endings_of
from model.baselines.vectors import WordVectors
from model.evaluation.system import Scores, System


class _OfMeans(System):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.vectors = WordVectors(job.inputs["vectors"])
        self.note = self.vectors.note

    def means(self, texts: list[str]) -> np.ndarray:
        return np.stack([self.vectors.of(text).mean(0) for text in texts])


class WordSimilarity(_OfMeans):
    def score(self, cases: list[Case]) -> Scores:
        stories = normalize(self.means([" ".join(case.context) for case in cases]))
        endings = normalize(self.means(endings_of(cases))).reshape(len(cases), 2, -1)
        return {"score": (endings * stories[:, None]).sum(-1)}


class MeanEmbedding(_OfMeans, Logistic):
    def describe(self, cases: list[Case]) -> np.ndarray:
        return self.means(endings_of(cases))

    def transformers(self) -> list[Any]:
        return [StandardScaler()]
