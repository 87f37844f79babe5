"""Finds a set's duplicates, its conflicting answers, and its repeated or empty endings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import HashingVectorizer

from common.cases import Case
from pipelines.pairs.leaks import normalised_words

# The Jaccard similarity of near-duplicates: in all their words, and in those of their endings and question.
SIMILARITY, ENDING_SIMILARITY = 0.75, 0.6
# MinHash makes two cases of that similarity candidates 99.8% of the time.
BANDS, BAND_ROWS = 16, 4
# If this share of the cases has one number of endings, a case with fewer has lost some.
USUAL_SHARE = 0.9

Groups = list[list[int]]


class BadCases(NamedTuple):
    """Holds places in the set."""

    # Each group is one case, with its duplicates and near-duplicates.
    duplicates: Groups
    # Each group has the same text, and not the same answer.
    conflicts: Groups
    repeated_endings: list[int]
    empty_endings: list[int]

    def to_drop(self) -> set[int]:
        """Returns them all, but for the first of each group of duplicates."""
        copies = [place for _, *others in self.duplicates for place in others]
        conflicting = [place for group in self.conflicts for place in group]
        return {*copies, *conflicting, *self.repeated_endings, *self.empty_endings}


def find_bad_cases(cases: list[Case], answers: list[int]) -> BadCases:
    duplicates = _near_duplicates(cases)
    same_text = defaultdict(list)
    for place in (place for group in duplicates for place in group):
        case = cases[place].joined()
        same_text[_plain(" ".join(case.context)), frozenset(map(_plain, case.endings))].append(place)
    conflicts = [
        group
        for group in same_text.values()
        if len({_plain(cases[place].endings[answers[place] - 1]) for place in group}) > 1
    ]
    ((usual, count),) = Counter(len(case.endings) for case in cases).most_common(1)
    fewest = usual if count >= USUAL_SHARE * len(cases) else 0
    repeated, empty = [], []
    for place, case in enumerate(cases):
        endings = list(filter(None, map(_plain, case.endings)))
        if len(set(endings)) < len(endings):
            repeated.append(place)
        if len(endings) < max(fewest, len(case.endings)):
            empty.append(place)
    return BadCases(duplicates, conflicts, repeated, empty)


def _plain(text: str) -> str:
    """Returns the text without case, spacing and last stop. Other marks stay, since -1 is not 1."""
    return "".join(text.casefold().split()).rstrip(".!")


def _near_duplicates(cases: list[Case]) -> Groups:
    whole = _word_sets([*case.context, case.question, case.lead_in, case.following, *case.endings] for case in cases)
    # Cases that share a long story are different questions about it, unless these are alike too.
    endings = _word_sets([case.question, case.lead_in, *case.endings] for case in cases)
    pairs = []
    for candidates in _candidates(whole):
        is_alike = (_jaccard(whole, *candidates) >= SIMILARITY) & (_jaccard(endings, *candidates) >= ENDING_SIMILARITY)
        pairs.append(candidates[:, is_alike])
    first, second = np.hstack(pairs)
    links = sparse.coo_matrix((np.ones(len(first)), (first, second)), (len(cases), len(cases)))
    groups = defaultdict(list)
    for place, group in enumerate(connected_components(links, directed=False)[1]):
        groups[group].append(place)
    return [group for group in groups.values() if group[1:]]


def _word_sets(texts: Iterable[list[str]]) -> sparse.csr_matrix:
    def words(parts: list[str]) -> list[str]:
        return normalised_words(" ".join(parts)) or ["".join(sorted(parts))]

    return HashingVectorizer(analyzer=words, binary=True, norm=None, dtype=np.float32).transform(texts)


def _candidates(word_sets: sparse.csr_matrix) -> Iterator[np.ndarray]:
    """Yields [2, pairs] for each band: the cases that are neighbours by their MinHash, and agree in that band."""
    random = np.random.default_rng(0)
    hashes = (random.integers(2**32, size=word_sets.shape[1], dtype=np.uint32) for _ in range(BANDS * BAND_ROWS))
    sketches = np.array([np.minimum.reduceat(each[word_sets.indices], word_sets.indptr[:-1]) for each in hashes])
    for band in range(BANDS):
        # The band sorts first. The other rows bring the most alike together within a large bucket.
        keys = np.roll(sketches, band * BAND_ROWS, axis=0)
        order = np.lexsort(keys)
        agree = (np.diff(keys[-BAND_ROWS:, order]) == 0).all(0)
        yield np.array([order[:-1][agree], order[1:][agree]])


def _jaccard(word_sets: sparse.csr_matrix, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, sizes = word_sets[first].multiply(word_sets[second]).getnnz(1), word_sets.getnnz(1)
    return shared / (sizes[first] + sizes[second] - shared)
