"""Finds the words that give the answer away."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from common.cases import Case
from model.tokenizer import words_of

FALSE_DISCOVERY_RATE = 0.05
# With fewer cases, the normal approximation is poor.
MIN_CASES = 10


class GiveawayWord(NamedTuple):
    word: str
    # The cases that have it in some of their endings, and not in all.
    cases: int
    # The share of those in which the right ending has it, and that share by chance.
    right: float
    chance: float
    # An ending that has it, and is right if the word suggests so.
    example: str


def giveaway_words(labelled: Iterable[tuple[Case, int]]) -> list[GiveawayWord]:
    """Returns the words that are in right endings more or less often than by chance, the clearest first."""
    cases, right, expected, variance = Counter[str](), Counter[str](), dict[str, float](), dict[str, float]()
    examples: dict[tuple[str, bool], str] = {}
    for case, answer in labelled:
        words = [dict.fromkeys(words_of(ending)) for ending in case.endings]
        for word, count in Counter(word for own in words for word in own).items():
            if (share := count / len(words)) < 1:
                is_right = word in words[answer - 1]
                cases[word] += 1
                right[word] += is_right
                expected[word] = expected.get(word, 0) + share
                variance[word] = variance.get(word, 0) + share * (1 - share)
                if (word, is_right) not in examples:
                    place = answer - 1 if is_right else next(i for i, own in enumerate(words) if word in own)
                    examples[word, is_right] = case.endings[place].strip()
    tested = [word for word, count in cases.items() if count >= MIN_CASES]
    z = np.array([(abs(right[word] - expected[word]) - 0.5) / variance[word] ** 0.5 for word in tested])
    adjusted = stats.false_discovery_control(np.minimum(1, 2 * stats.norm.sf(z)))
    found = (tested[place] for place in np.argsort(-z, kind="stable") if adjusted[place] < FALSE_DISCOVERY_RATE)
    return [
        GiveawayWord(
            word,
            cases[word],
            right[word] / cases[word],
            expected[word] / cases[word],
            examples[word, right[word] > expected[word]],
        )
        for word in found
    ]
