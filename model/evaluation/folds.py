"""Splits rows into cross-validation folds, keeping each group of rows in one fold."""

from collections.abc import Iterator

import numpy as np


def held_out_masks(groups: np.ndarray, folds: int, seed: int | None = None) -> Iterator[np.ndarray]:
    """Yields a boolean mask of the held-out rows for each fold. Groups are assigned to folds round-robin.

    Args:
        groups: A sortable label for each row. Rows with the same label are held out together.
        folds: The number of folds. If there are fewer groups than folds, the last masks select no row.
        seed: The seed that shuffles the groups. With None, the groups are taken in sorted order.
    """
    labels, group_numbers = np.unique(groups, return_inverse=True)
    if seed is not None:
        group_numbers = np.random.default_rng(seed).permutation(len(labels))[group_numbers]
    fold_numbers = group_numbers % folds
    for fold in range(folds):
        yield fold_numbers == fold
