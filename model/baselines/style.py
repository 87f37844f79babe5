"""Implements the style features of Schwartz et al. 2017, and the system that uses only those features."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from spacy.tokens import Doc

from common.cases import Case
from common.job import Config
from model.baselines.logistic import Features, Learned, Logistic
from model.baselines.ngrams import MIN_COUNT, style_counts
from model.baselines.tagging import load_tagger
from model.evaluation.system import endings_of

# The prefixes of the Penn Treebank tags for nouns, verbs, adjectives and adverbs.
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")


def style_features(ending: Doc) -> Counter[str]:
    """Counts the ending's style features, after replacing each content word with its part-of-speech tag."""
    masked_words = [word.tag_ if word.tag_.startswith(CONTENT_TAGS) else word.text for word in ending]
    return style_counts(masked_words, ending.text)


class StyleFeatures(Features):
    """Keeps the features that occur at least MIN_COUNT times in training, and divides each by its training maximum."""

    def __init__(self, config: Config) -> None:
        self._tagger = load_tagger(config, "parser", "lemmatizer")
        self._cache: dict[str, Counter[str]] = {}

    def learn(self, cases: list[Case]) -> Learned:
        vectorizer = DictVectorizer()
        counts = vectorizer.fit_transform(self._counts(cases))
        is_common = np.asarray(counts.sum(0)).ravel() >= MIN_COUNT
        names = vectorizer.get_feature_names_out()[is_common].tolist()
        return {"style": names, "largest": counts.max(0).toarray()[:, is_common]}

    def rows(self, cases: list[Case], learned: Learned) -> Any:
        vectorizer = DictVectorizer().fit([dict.fromkeys(learned["style"], 1)])
        return vectorizer.transform(self._counts(cases)).multiply(1 / learned["largest"])

    def _counts(self, cases: list[Case]) -> list[Counter[str]]:
        uncached = [ending for ending in dict.fromkeys(endings_of(cases)) if ending not in self._cache]
        self._cache.update(zip(uncached, map(style_features, self._tagger.pipe(uncached)), strict=True))
        return [self._cache[ending] for ending in endings_of(cases)]


class Style(Logistic):
    def __init__(self, config: Config) -> None:
        super().__init__(config, [StyleFeatures(config)])
