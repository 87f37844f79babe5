"""Folds for cross-validation in which no classifier has seen a held-out case's story or endings."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import MultiLabelBinarizer

from common.cases import Case
from common.text import story_key

FOLDS = 5
# In a set this small, no ending is common enough to be a class.
FEWEST_FOR_CLASSES = 50


class Folds:
    def __init__(self, cases: list[Case], similar: list[list[int]]) -> None:
        """`similar` has groups of indices, such as duplicates and minimal pairs, that each stay in one fold."""
        first_alike = {index: group[0] for group in similar for index in group}
        stories = [{f"story {case.story_id}", f"case {first_alike.get(i, i)}"} for i, case in enumerate(cases)]
        endings = [{story_key([ending]) for ending in case.endings} - {""} for case in cases]
        # An ending that is in more cases than a fold holds, such as "yes", is a class, and links no cases.
        largest = max(len(cases), FEWEST_FOR_CLASSES) / FOLDS
        uses = Counter(ending for own in endings for ending in own)
        classes = {ending for ending, count in uses.items() if count > largest}
        self._links = _incidence([story | (own - classes) for story, own in zip(stories, endings, strict=True)])
        linked = _components(self._links)
        # Wrong endings that are taken from other cases can chain a whole set together. Its stories then part it.
        is_too_large = np.bincount(linked)[linked] > largest
        self.groups = np.where(is_too_large, len(cases) + _components(_incidence(stories)), linked)

    def split(self, active: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields masks of the training and held-out cases. One that shares text with a held-out case never trains."""
        distinct, group_of = np.unique(self.groups, return_inverse=True)
        fold_of = np.random.default_rng(seed).permutation(len(distinct))[group_of] % FOLDS
        for fold in range(FOLDS):
            held_out = active & (fold_of == fold)
            yield active & (self._links @ (self._links.T @ held_out) == 0), held_out


def _incidence(keys: list[set[str]]) -> sparse.csr_matrix:
    return MultiLabelBinarizer(sparse_output=True).fit_transform(keys)


def _components(incidence: sparse.csr_matrix) -> np.ndarray:
    """Returns a number for each row, which is the same for rows that any chain of shared columns joins."""
    graph = sparse.bmat([[None, incidence], [incidence.T, None]])
    return connected_components(graph, directed=False)[1][: incidence.shape[0]]
