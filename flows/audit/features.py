"""Builds the features of each shortcut classifier, as matrices with a row for each ending.

A shortcut classifier sees only a superficial feature of each candidate ending, such as its length.
"""

from collections import Counter

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from common.cases import Case
from model.baselines.ngrams import MIN_COUNT, style_counts
from model.evaluation.system import endings_of
from model.tokenizer import words_of

# The most frequent words in the endings count as function words. This needs no tagger and works in any language.
FUNCTION_WORD_COUNT = 100
# Scales down the standardised features, such as length. Unscaled, they would outweigh the unit-norm n-gram features.
DENSE_SCALE = 0.3

# Feature matrices that are used side by side, as if their columns were concatenated.
Blocks = list[sparse.csr_matrix]
# Maps each shortcut's name to a description of what its classifier sees.
SHORTCUTS = {
    "position": "an ending's position",
    "length": "an ending's length",
    "bow": "an ending's words",
    "style": "an ending's style",
    "endings-only": "the endings alone",
    "story-overlap": "the words that an ending shares with the story",
}


def shortcut_features(cases: list[Case]) -> dict[str, Blocks]:
    """Returns the feature matrices of each shortcut in SHORTCUTS."""
    endings = endings_of(cases)
    frequencies = Counter(word for ending in endings for word in words_of(ending))
    function_words = {word for word, _ in frequencies.most_common(FUNCTION_WORD_COUNT)}
    hasher = FeatureHasher(alternate_sign=False, dtype=np.float32)
    bow = _tf_idf(hasher.transform(Counter(words_of(ending)) for ending in endings), min_count=2)
    style = _tf_idf(hasher.transform(_style_features(ending, function_words) for ending in endings), MIN_COUNT)
    length = _standardised([row for case in cases for row in _length_features(case)])
    positions = [position for case in cases for position in range(len(case.endings))]
    return {
        "position": [sparse.identity(max(positions) + 1, np.float32, "csr")[positions]],
        "length": [length],
        "bow": [bow],
        "style": [style],
        "endings-only": [length, bow, style],
        "story-overlap": [_standardised([row for case in cases for row in _overlap_features(case, function_words)])],
    }


def word_features(cases: list[Case], words: list[str]) -> sparse.csr_matrix:
    vectorizer = CountVectorizer(analyzer=words_of, vocabulary=words, binary=True, dtype=np.float32)
    return vectorizer.transform(endings_of(cases))


def _style_features(ending: str, function_words: set[str]) -> Counter[str]:
    return style_counts([word if word in function_words else "<word>" for word in words_of(ending)], ending)


def _length_features(case: Case) -> list[list[float]]:
    sizes = list(map(len, case.endings))
    return [
        [np.log1p(size), np.log1p(ending.count(" ")), size == max(sizes), size == min(sizes)]
        for ending, size in zip(case.endings, sizes, strict=True)
    ]


def _overlap_features(case: Case, function_words: set[str]) -> list[list[float]]:
    """Returns the fraction of each ending's words that occur in the story, with and without function words."""
    story = set(words_of(" ".join([*case.context, case.question, case.lead_in, case.following])))
    return [
        [len(part & story) / max(len(part), 1) for part in (words, words - function_words)]
        for words in map(set, map(words_of, case.endings))
    ]


def _tf_idf(counts: sparse.csr_matrix, min_count: int) -> sparse.csr_matrix:
    counts = counts[:, counts.getnnz(0) >= min_count]
    return TfidfTransformer().fit(counts).transform(counts, copy=False) if counts.shape[1] else counts


def _standardised(rows: list[list[float]]) -> sparse.csr_matrix:
    return sparse.csr_matrix(DENSE_SCALE * StandardScaler().fit_transform(rows), dtype=np.float32)
