"""Finds the cases whose label may be wrong: all entries choose one other ending, with confidence."""

from typing import NamedTuple

import numpy as np

from common.cases import NO_CHOICE
from flows.report.outcomes import Outcomes

# An entry's own mistakes mostly have narrow margins, and a wrong label has a margin like any other case's.
MIN_CONFIDENCE = 1 / 3


class Doubt(NamedTuple):
    case: int
    # The ending that the entries choose.
    choice: int
    # Its margin over the label, as a multiple of each entry's median margin, in the mean over entries.
    confidence: float


def doubtful_cases(outcomes: Outcomes) -> list[Doubt]:
    """Returns the most doubtful first."""
    if not (systems := outcomes.systems):
        return []
    choices = np.array([outcomes.column("choice", system)[0] for system in systems])
    agree = (choices == choices[0]).all(0) & (choices[0] != NO_CHOICE) & ~outcomes.right(systems[0])[0]
    margins = [margin for system in systems if (margin := _relative_margins(outcomes, system)) is not None]
    # Entries that give choices alone are taken at their word.
    confidence = np.mean(margins, axis=0) if margins else np.ones(len(agree))
    places = np.flatnonzero(agree & (confidence >= MIN_CONFIDENCE))
    doubts = [Doubt(place, int(choices[0, place]), float(confidence[place])) for place in places.tolist()]
    return sorted(doubts, key=lambda doubt: -doubt.confidence)


def _relative_margins(outcomes: Outcomes, system: str) -> np.ndarray | None:
    """Returns how far each chosen ending leads the label, on a scale that is the same for all systems."""
    scores, choices = outcomes.scores(system), outcomes.column("choice", system)[0]
    if not any(scores):
        return None
    over_label, over_second = np.zeros((2, len(scores)))
    for place, (row, choice, answer) in enumerate(zip(scores, choices, outcomes.answers or [], strict=True)):
        if row and choice != NO_CHOICE:
            *_, second, best = sorted(row)
            over_label[place], over_second[place] = row[choice - 1] - row[answer - 1], best - second
    over_label, over_second = (np.nan_to_num(each, posinf=1e30, neginf=-1e30) for each in (over_label, over_second))
    return over_label / (np.median(over_second) or over_second.max() or 1)
