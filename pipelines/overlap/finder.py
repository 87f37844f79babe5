"""Finds the cases that occur in other text, with the same matching that removes leaks from the training text.

A *case* is a story with candidate endings. A *leak* is a copy of an evaluation case in the training text.
"""

from collections.abc import Iterable
from typing import NamedTuple

from common.cases import Case
from pipelines.pairs.leaks import LeakFinder, fingerprint


class Text(NamedTuple):
    # The document's title or id, or else its line or row number.
    document: str
    text: str


class Overlap(NamedTuple):
    # The case's index in its set.
    case: int
    file: str
    document: str
    # The normalised words that the case and the document share.
    words: str


def case_finder(cases: Iterable[Case]) -> LeakFinder:
    return LeakFinder("\n".join(map(fingerprint, cases)))


def first_overlaps(finder: LeakFinder, file: str, passages: Iterable[list[Text]]) -> list[Overlap]:
    """Returns the first occurrence of each case that appears in the passages."""
    by_case: dict[int, Overlap] = {}
    for passage in passages:
        for leak in finder.leaks_in([text for _, text in passage]):
            for case in leak.cases:
                if case not in by_case:
                    by_case[case] = Overlap(case, file, passage[leak.sentences[0]].document, " ".join(leak.words))
    return list(by_case.values())
