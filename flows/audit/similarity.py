"""Finds the cases of a set that have nearly the same words, in linear time.

Similar cases may be accidental copies, or minimal pairs: cases that differ on purpose in only a few words.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import HashingVectorizer

from common.cases import Case
from pipelines.pairs.leaks import normalised_words
from pipelines.pairs.stock_text import MAX_SHARING_STORIES

# Two cases are similar if the Jaccard similarity of all their words is at least SIMILARITY, and the Jaccard
# similarity of the words in their endings and question is at least ENDING_SIMILARITY.
SIMILARITY = 0.75
ENDING_SIMILARITY = 0.6
# With these LSH parameters, two cases with a similarity of SIMILARITY become a candidate pair 99.8% of the time.
BANDS = 16
BAND_ROWS = 4

Pair = tuple[int, int]
Groups = list[list[int]]


class Similarity:
    """Finds similar cases. `pairs` holds their indices, and `groups` holds the connected components of the pairs."""

    def __init__(self, cases: list[Case]) -> None:
        parts = list(map(_normalised_parts, cases))
        cases_per_part = Counter(part for distinct in set(parts) for part in distinct)
        boilerplate = {part for part, count in cases_per_part.items() if count > MAX_SHARING_STORIES}
        self._all_words = _word_sets(map(_words, parts))
        # Boilerplate is text that many cases repeat, such as "Choose the best ending." Long boilerplate would make all
        # cases similar, so all of a case's boilerplate is replaced by one placeholder word.
        self._distinctive_words = _word_sets(
            [*_words(case_parts - boilerplate), *(["(boilerplate)"] if case_parts & boilerplate else [])]
            for case_parts in parts
        )
        # Endings are also compared separately, because cases that share a long story may ask different questions.
        self._ending_words = _word_sets(
            normalised_words(" ".join([case.question, case.lead_in, *case.endings])) for case in cases
        )
        self.pairs = {
            pair for candidates in _candidates(self._distinctive_words) for pair in self.filter_pairs(candidates)
        }
        self.groups = connected_groups(self.pairs, len(cases))

    def filter_pairs(self, candidates: np.ndarray) -> list[Pair]:
        """Returns the similar pairs among `candidates`, which holds case indices and has the shape [2, pairs]."""
        is_similar = (
            (_jaccard(self._all_words, *candidates) >= SIMILARITY)
            & (_jaccard(self._distinctive_words, *candidates) >= SIMILARITY)
            & (_jaccard(self._ending_words, *candidates) >= ENDING_SIMILARITY)
        )
        return list(zip(*candidates[:, is_similar].tolist(), strict=True))


def connected_groups(pairs: Iterable[Pair], size: int) -> Groups:
    """Returns the connected components, of two or more indices, of the graph whose edges are `pairs`."""
    first, second = as_array(pairs)
    links = sparse.coo_matrix((np.ones(len(first)), (first, second)), (size, size))
    groups = defaultdict(list)
    for index, group in enumerate(connected_components(links, directed=False)[1]):
        groups[group].append(index)
    return [group for group in groups.values() if len(group) > 1]


def as_array(pairs: Iterable[Pair]) -> np.ndarray:
    return np.array(list(pairs), int).reshape(-1, 2).T


def _normalised_parts(case: Case) -> frozenset[str]:
    texts = filter(None, [*case.context, case.question, case.lead_in, case.following, *case.endings])
    return frozenset(" ".join(normalised_words(text)) for text in texts)


def _words(parts: Iterable[str]) -> list[str]:
    return " ".join(parts).split()


def _word_sets(word_lists: Iterable[list[str]]) -> sparse.csr_matrix:
    # A case with only symbols gets a placeholder word, because MinHash and the Jaccard similarity need at least one.
    vectorizer = HashingVectorizer(analyzer=lambda words: words or ["(none)"], binary=True, norm=None, dtype=np.float32)
    return vectorizer.transform(word_lists)


def _candidates(word_sets: sparse.csr_matrix) -> Iterator[np.ndarray]:
    """Yields the candidate pairs of each LSH band, as an array of case indices with the shape [2, pairs].

    Two cases are a candidate pair if their hashes in that band are equal and they are adjacent when sorted by hash.
    """
    random = np.random.default_rng(0)
    hashes = (random.integers(2**32, size=word_sets.shape[1], dtype=np.uint32) for _ in range(BANDS * BAND_ROWS))
    sketches = np.array([np.minimum.reduceat(table[word_sets.indices], word_sets.indptr[:-1]) for table in hashes])
    for band in range(BANDS):
        # The band is the primary sort key. The remaining hashes break ties, so the most similar cases end up adjacent.
        sort_keys = np.roll(sketches, band * BAND_ROWS, axis=0)
        order = np.lexsort(sort_keys)
        agree = (np.diff(sort_keys[-BAND_ROWS:, order]) == 0).all(0)
        yield np.array([order[:-1][agree], order[1:][agree]])


def _jaccard(word_sets: sparse.csr_matrix, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = word_sets[first].multiply(word_sets[second]).getnnz(1)
    sizes = word_sets.getnnz(1)
    return shared / (sizes[first] + sizes[second] - shared)
