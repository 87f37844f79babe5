"""Finds doubtful labels: cases in which every system confidently chooses the same ending, but not the labelled one."""

from typing import NamedTuple

import numpy as np

from common.cases import NO_CHOICE
from flows.report.outcomes import Outcomes

# The lowest `Doubt.confidence` that is reported. When a system is wrong, it usually prefers its choice only slightly.
# When the label is wrong, the system prefers its choice about as strongly as in any other case (a confidence near 1).
MIN_CONFIDENCE = 1 / 3
# Infinite margins are replaced with this value, so that they can be averaged.
LARGEST_MARGIN = 1e30


class Doubt(NamedTuple):
    # The case's index in the set.
    case: int
    # The 1-based number of the ending that all the systems choose.
    choice: int
    # The chosen ending's score minus the labelled ending's score, averaged over the systems. Each system's difference
    # is first divided by its median margin, which is the median gap between its best and second-best scores.
    confidence: float


def doubtful_cases(outcomes: Outcomes) -> list[Doubt]:
    """Returns the cases with a doubtful label, the most doubtful first."""
    if not (systems := outcomes.systems):
        return []
    choices = np.array([outcomes.column("choice", system)[0] for system in systems])
    is_unanimous = (choices == choices[0]).all(0) & (choices[0] != NO_CHOICE)
    all_contradict_label = is_unanimous & ~outcomes.right(systems[0])[0]
    margins = [margin for system in systems if (margin := _relative_margins(outcomes, system)) is not None]
    # If the systems give only choices and no scores, every unanimous choice counts as confident.
    confidence = np.mean(margins, axis=0) if margins else np.ones(len(all_contradict_label))
    indices = np.flatnonzero(all_contradict_label & (confidence >= MIN_CONFIDENCE))
    doubts = [Doubt(index, int(choices[0, index]), float(confidence[index])) for index in indices.tolist()]
    return sorted(doubts, key=lambda doubt: -doubt.confidence)


def _relative_margins(outcomes: Outcomes, system: str) -> np.ndarray | None:
    """Returns each chosen ending's margin over the labelled ending, scaled to be comparable across systems."""
    scores = outcomes.scores(system)
    choices = outcomes.column("choice", system)[0]
    if not any(scores):
        return None
    margin_over_label = np.zeros(len(scores))
    margin_over_second = np.zeros(len(scores))
    for index, (row, choice, answer) in enumerate(zip(scores, choices, outcomes.answers or [], strict=True)):
        if row and choice != NO_CHOICE:
            *_, second, best = sorted(row)
            margin_over_label[index] = row[choice - 1] - row[answer - 1]
            margin_over_second[index] = best - second
    margin_over_label = np.nan_to_num(margin_over_label, posinf=LARGEST_MARGIN, neginf=-LARGEST_MARGIN)
    margin_over_second = np.nan_to_num(margin_over_second, posinf=LARGEST_MARGIN, neginf=-LARGEST_MARGIN)
    return margin_over_label / (np.median(margin_over_second) or margin_over_second.max() or 1)
