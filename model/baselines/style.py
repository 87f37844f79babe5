"""The style features of Schwartz et al. 2017, and the system that has only them."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import spacy
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction import DictVectorizer
from spacy.tokens import Doc

from common.job import Job
from common.tables import Case
from model.baselines.logistic import Logistic, endings_of
from model.baselines.tagging import load_tagger

CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
LONGEST_WORDS, CHARACTERS, LEAST_COUNT = 5, 4, 5


def style_features(ending: Doc) -> Counter[str]:
    words = ["<start>", *(word.tag_ if word.tag_.startswith(CONTENT_TAGS) else word.text for word in ending)]
    runs = (words[i : i + n] for n in range(1, LONGEST_WORDS + 1) for i in range(len(words) - n + 1))
    features = Counter(f"words {' '.join(run)}" for run in runs)
    features.update(f"letters {ending.text[i : i + CHARACTERS]}" for i in range(len(ending.text) - CHARACTERS + 1))
    features["length"] = len(ending)
    return features


class StyleMatrix(TransformerMixin, BaseEstimator):
    """Keeps the features seen five times, and divides each by its largest value in training."""

    def fit(self, endings: list[Counter[str]], _: None = None) -> "StyleMatrix":
        self.vectorizer_ = DictVectorizer().fit(endings)
        self.vectorizer_.restrict(np.asarray(self.vectorizer_.transform(endings).sum(0)).ravel() >= LEAST_COUNT)
        self.largest_ = self.vectorizer_.transform(endings).max(0).toarray()
        return self

    def transform(self, endings: list[Counter[str]]) -> Any:
        matrix = self.vectorizer_.transform(endings).multiply(1 / self.largest_).tocsr()
        # liblinear takes only 32-bit indices.
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        return matrix


class Style(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._known: dict[str, Counter[str]] = {}

    @cached_property
    def tagger(self) -> spacy.Language:
        return load_tagger(self.job, "parser", "lemmatizer")

    def describe(self, cases: list[Case]) -> list[Counter[str]]:
        new = [ending for ending in dict.fromkeys(endings_of(cases)) if ending not in self._known]
        self._known.update(zip(new, map(style_features, self.tagger.pipe(new)), strict=True))
        return [self._known[ending] for ending in endings_of(cases)]

    def transformers(self) -> list[Any]:
        return [StyleMatrix()]
