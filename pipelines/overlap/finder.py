"""Finds the cases that occur in other text, by the rule that keeps held-out cases out of the training text."""

from collections.abc import Iterable
from typing import NamedTuple

from common.cases import Case
from pipelines.pairs.leaks import LeakFinder, fingerprint


class Text(NamedTuple):
    # A title or an id, or else a line or a row.
    document: str
    text: str


class Overlap(NamedTuple):
    # The case's place in its set.
    case: int
    file: str
    document: str
    # The words that they share, normalised.
    words: str


def case_finder(cases: Iterable[Case]) -> LeakFinder:
    return LeakFinder("\n".join(map(fingerprint, cases)))


def first_overlaps(finder: LeakFinder, file: str, passages: Iterable[list[Text]]) -> list[Overlap]:
    found: dict[int, Overlap] = {}
    for passage in passages:
        for leak in finder.leaks_in([text for _, text in passage]):
            for case in leak.cases:
                if case not in found:
                    found[case] = Overlap(case, file, passage[leak.sentences[0]].document, " ".join(leak.words))
    return list(found.values())
