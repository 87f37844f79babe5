"""The fold splitter that all cross-validation shares. Cross-validated scores depend on its exact folds."""

import numpy as np

from model.evaluation.folds import held_out_masks


def held_out_rows(*arguments):
    return [np.flatnonzero(mask).tolist() for mask in held_out_masks(*arguments)]


def test_groups_go_to_the_folds_in_sorted_order():
    assert held_out_rows(np.array(["c", "a", "b", "a"], dtype=object), 2) == [[0, 1, 3], [2]]


def test_folds_are_empty_if_there_are_too_few_groups():
    assert held_out_rows(np.array([7, 7, 9]), 3) == [[0, 1], [2], []]


def test_a_seed_shuffles_whole_groups():
    groups = np.repeat(np.arange(20), 2)
    folds = held_out_rows(groups, 5, 0)
    assert folds == held_out_rows(groups, 5, 0) != held_out_rows(groups, 5, 1)
    assert sorted(row for fold in folds for row in fold) == list(range(40))
    assert [len(set(groups[fold])) for fold in folds] == [4] * 5
