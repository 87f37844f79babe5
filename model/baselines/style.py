"""The style features of Schwartz et al. 2017, and the system that has only them."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from spacy.tokens import Doc

from common.cases import Case
from common.job import Job
from model.baselines.logistic import Features, Learned, Logistic
from model.baselines.tagging import load_tagger
from model.evaluation.system import endings_of

CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
LONGEST_WORDS, CHARACTERS, LEAST_COUNT = 5, 4, 5


def style_features(ending: Doc) -> Counter[str]:
    words = ["<start>", *(word.tag_ if word.tag_.startswith(CONTENT_TAGS) else word.text for word in ending)]
    runs = (words[i : i + n] for n in range(1, LONGEST_WORDS + 1) for i in range(len(words) - n + 1))
    features = Counter(f"words {' '.join(run)}" for run in runs)
    features.update(f"letters {ending.text[i : i + CHARACTERS]}" for i in range(len(ending.text) - CHARACTERS + 1))
    features["length"] = len(ending)
    return features


class StyleFeatures(Features):
    """Those seen five times, each divided by its largest value in training."""

    def __init__(self, job: Job) -> None:
        self._tagger = load_tagger(job, "parser", "lemmatizer")
        self._known: dict[str, Counter[str]] = {}

    def learn(self, cases: list[Case]) -> Learned:
        vectorizer = DictVectorizer()
        counts = vectorizer.fit_transform(self._described(cases))
        is_common = np.asarray(counts.sum(0)).ravel() >= LEAST_COUNT
        names = vectorizer.get_feature_names_out()[is_common].tolist()
        return {"style": names, "largest": counts.max(0).toarray()[:, is_common]}

    def rows(self, cases: list[Case], learned: Learned) -> Any:
        vectorizer = DictVectorizer().fit([dict.fromkeys(learned["style"], 1)])
        return vectorizer.transform(self._described(cases)).multiply(1 / learned["largest"])

    def _described(self, cases: list[Case]) -> list[Counter[str]]:
        new = [ending for ending in dict.fromkeys(endings_of(cases)) if ending not in self._known]
        self._known.update(zip(new, map(style_features, self._tagger.pipe(new)), strict=True))
        return [self._known[ending] for ending in endings_of(cases)]


class Style(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job, [StyleFeatures(job)])
