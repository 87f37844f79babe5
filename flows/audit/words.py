"""Finds the words that give the answer away."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from common.cases import Case
from model.tokenizer import words_of

FALSE_DISCOVERY_RATE = 0.05
# A word is tested only if it occurs in at least this many cases. With fewer, the normal approximation is poor.
MIN_CASES = 10
CONTINUITY_CORRECTION = 0.5


class GiveawayWord(NamedTuple):
    word: str
    # The number of cases in which the word occurs in some endings but not in all.
    cases: int
    # The fraction of those cases in which the right ending has the word, and the fraction expected by chance.
    right: float
    chance: float
    # An ending with the word: a right ending if the word favours right endings, and otherwise a wrong one.
    example: str


def giveaway_words(labelled: Iterable[tuple[Case, int]]) -> list[GiveawayWord]:
    """Returns the words that occur in right endings more often, or less often, than chance. Sorted by significance."""
    cases: Counter[str] = Counter()
    right: Counter[str] = Counter()
    expected: dict[str, float] = {}
    variance: dict[str, float] = {}
    examples: dict[tuple[str, bool], str] = {}
    for case, answer in labelled:
        words = [dict.fromkeys(words_of(ending)) for ending in case.endings]
        for word, count in Counter(word for ending_words in words for word in ending_words).items():
            if (share := count / len(words)) < 1:
                is_right = word in words[answer - 1]
                cases[word] += 1
                right[word] += is_right
                expected[word] = expected.get(word, 0) + share
                variance[word] = variance.get(word, 0) + share * (1 - share)
                if (word, is_right) not in examples:
                    index = (
                        answer - 1
                        if is_right
                        else next(i for i, ending_words in enumerate(words) if word in ending_words)
                    )
                    examples[word, is_right] = case.endings[index].strip()
    tested = [word for word, count in cases.items() if count >= MIN_CASES]
    z = np.array(
        [(abs(right[word] - expected[word]) - CONTINUITY_CORRECTION) / variance[word] ** 0.5 for word in tested]
    )
    adjusted_p = stats.false_discovery_control(np.minimum(1, 2 * stats.norm.sf(z)))
    significant = (tested[index] for index in np.argsort(-z, kind="stable") if adjusted_p[index] < FALSE_DISCOVERY_RATE)
    return [
        GiveawayWord(
            word,
            cases[word],
            right[word] / cases[word],
            expected[word] / cases[word],
            examples[word, right[word] > expected[word]],
        )
        for word in significant
    ]
