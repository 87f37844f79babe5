"""Finds stock text: text that many cases share, such as "None of the above" or "Choose the best ending."

Finding stock text in a corpus does not show that a case has leaked. Text is counted once per story, and not once per
case, because several cases may ask about the same story. An *instruction* is a shared context that is not a story,
such as "Choose the best ending."
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

# Text is stock if more than this many stories contain it. If there are fewer than 8 stories in all, the limit is
# instead half the number of stories, but at least 2.
MAX_SHARING_STORIES = 4
# Part of a sentence can be stock text only if it has at least this many words. Shorter phrases recur by chance.
PHRASE_WORDS = 8
# After stock phrases are cut from a sentence, a remaining fragment is kept if it has at least this many words.
FRAGMENT_WORDS = 6
# A shared context with at least this many sentences looks like a story. Instructions usually have fewer.
STORY_SENTENCES = 3

Words = tuple[str, ...]


class CaseWords(NamedTuple):
    """Holds the parts of a case, each as sentences of normalised words."""

    context: tuple[Words, ...]
    endings: tuple[Words, ...]
    following: tuple[Words, ...]
    question: tuple[Words, ...] = ()


def group_by_story(cases: Collection[CaseWords]) -> list[list[CaseWords]]:
    """Groups distinct cases by story. A case whose context is only an instruction gets a group of its own."""
    by_context = defaultdict(list)
    for case in cases:
        by_context[case.context, case.following].append(case)
    stories = []
    for group in by_context.values():
        if group[0].context and len(group) <= _max_cases_of_story(group[0], len(cases)):
            stories.append(group)
        else:
            stories += [[case] for case in group]
    return stories


def _max_cases_of_story(case: CaseWords, set_size: int) -> float:
    """Returns how many cases may share this context before it is treated as an instruction.

    If the context looks like a story, the limit is 90% of all cases, clamped to between 9 and 100 cases. Otherwise
    the limit is a third of all cases, clamped to between 3 and 10 cases.
    """
    if len(case.context) >= STORY_SENTENCES or case.following:
        return min(max(0.9 * set_size, 9), 100)
    return min(max(set_size / 3, 3), 10)


class StockText:
    def __init__(self, stories: list[list[CaseWords]]) -> None:
        self.max_sharing = min(max(len(stories) // 2, 2), MAX_SHARING_STORIES)
        # Store the hashes in an array, at 8 bytes each, because a large set has millions of phrases.
        hashes = array("q")
        for story in stories:
            hashes.extend(_phrase_hashes([*story[0].context, *story[0].following]))
            for case in story:
                hashes.extend(_phrase_hashes([*case.question, *case.endings]))
        distinct, counts = np.unique(hashes, return_counts=True)
        self._hashes = set(distinct[counts > self.max_sharing].tolist())

    def removed_from(self, sentences: Iterable[Words]) -> list[Words]:
        """Returns the sentences that are not stock text. A stock phrase is cut out, leaving the fragments around it."""
        if not self._hashes:
            return list(sentences)
        return list(chain.from_iterable(map(self._non_stock_parts, sentences)))

    def _non_stock_parts(self, sentence: Words) -> list[Words]:
        if hash(sentence) in self._hashes:
            return []
        starts = [start for start, phrase in enumerate(ngrams(sentence, PHRASE_WORDS)) if hash(phrase) in self._hashes]
        if not starts:
            return [sentence]
        stock = {start + offset for start in starts for offset in range(PHRASE_WORDS)}
        stretches = groupby(enumerate(sentence), lambda item: item[0] in stock)
        fragments = (tuple(word for _, word in stretch) for is_stock, stretch in stretches if not is_stock)
        return [fragment for fragment in fragments if len(fragment) >= FRAGMENT_WORDS]


def _phrase_hashes(sentences: list[Words]) -> set[int]:
    phrases = chain.from_iterable(ngrams(sentence, PHRASE_WORDS) for sentence in sentences)
    return set(map(hash, chain(sentences, phrases)))


def ngrams(words: Words, length: int) -> Iterator[Words]:
    return zip(*(words[offset:] for offset in range(length)), strict=False)
