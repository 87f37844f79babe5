"""Groups the cases that share text, so that cross-validation never trains on a held-out case's story or endings."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import MultiLabelBinarizer

from common.cases import Case
from common.text import story_key
from model.evaluation.folds import held_out_masks

FOLDS = 5
# An ending is treated as a class label, such as "yes", if its count exceeds the size of a fold. That size is computed
# as if the set had at least this many cases, so that a few repeats in a tiny set do not make a class label.
MIN_SET_SIZE = 50


class CaseGroups:
    """Assigns one group label to all cases that share a story or an ending.

    Args:
        cases: The cases of the set.
        similar: Lists of case indices, such as duplicates and minimal pairs, that must each stay in one group.
    """

    def __init__(self, cases: list[Case], similar: list[list[int]]) -> None:
        first_similar = {index: group[0] for group in similar for index in group}
        stories = [{f"story {case.story_id}", f"case {first_similar.get(i, i)}"} for i, case in enumerate(cases)]
        endings = [{story_key([ending]) for ending in case.endings} - {""} for case in cases]
        # Sharing a class label, such as "yes", does not put two cases in one group.
        fold_size = max(len(cases), MIN_SET_SIZE) / FOLDS
        ending_counts = Counter(ending for case_endings in endings for ending in case_endings)
        class_labels = {ending for ending, count in ending_counts.items() if count > fold_size}
        self._texts_by_case = _incidence(
            [story | (texts - class_labels) for story, texts in zip(stories, endings, strict=True)]
        )
        components = _components(self._texts_by_case)
        # If wrong endings were borrowed from other cases, shared endings can chain the whole set into one group.
        # The cases of a group that is larger than a fold are therefore regrouped by story alone.
        is_too_large = np.bincount(components)[components] > fold_size
        self.labels = np.where(is_too_large, len(cases) + _components(_incidence(stories)), components)

    def training_and_held_out(self, active: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields a training mask and a held-out mask for each fold, covering only the cases in the mask `active`.

        No training case shares text with a held-out case.
        """
        for in_fold in held_out_masks(self.labels, FOLDS, seed):
            held_out = active & in_fold
            held_out_texts = self._texts_by_case.T @ held_out
            shares_no_text = self._texts_by_case @ held_out_texts == 0
            yield active & shares_no_text, held_out


def _incidence(texts_by_case: list[set[str]]) -> sparse.csr_matrix:
    """Returns a binary matrix of shape [cases, distinct texts]."""
    return MultiLabelBinarizer(sparse_output=True).fit_transform(texts_by_case)


def _components(incidence: sparse.csr_matrix) -> np.ndarray:
    """Returns each row's connected component, where two rows are connected if they share a column."""
    graph = sparse.bmat([[None, incidence], [incidence.T, None]])
    return connected_components(graph, directed=False)[1][: incidence.shape[0]]
