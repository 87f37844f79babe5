"""Finds a set's duplicates, its conflicting answers, and its repeated or empty endings.

A set is a collection of cases. A case is a story with candidate endings, and its answer says which ending is right.
"""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from common.cases import Case, join_text
from flows.audit.similarity import Groups, Pair, Similarity, as_array, connected_groups
from pipelines.pairs.leaks import normalised_words

# If at least this fraction of the cases have the same number of endings, a case with fewer endings is missing one.
MIN_USUAL_COUNT_FRACTION = 0.9
# Two cases that differ only in capitalisation count as the same text if one story is all lowercase or all uppercase,
# and at least this many words differ. With fewer words, capitalisation may be the very thing that the cases test.
MIN_RECASED_WORDS = 3

_TOKEN = re.compile(r"\w+|\S")
# Matches a "sign", which is a symbol that can change the meaning: any symbol other than ordinary punctuation ("+"),
# a dash that does not join two letters ("-3"), or punctuation in a number ("1.5", "5!").
_SIGN = re.compile(r"""[^\w\s.,;:!?'"—–-]|(?<![^\W\d])[–-]|[–-](?![^\W\d])|(?<=\d)(?:[.,:](?=\d)|!)""")


class BadCases(NamedTuple):
    """The indices of a set's bad cases, by kind of fault."""

    # Each group is one case, with its duplicates and near-duplicates.
    duplicates: Groups
    # The cases of each group have the same text but different answers.
    conflicts: Groups
    repeated_endings: list[int]
    empty_endings: list[int]

    def to_drop(self) -> set[int]:
        """Returns the indices of the bad cases. A group of duplicates keeps its first case, unless that is bad too."""
        copies = [index for _, *others in self.duplicates for index in others]
        conflicting = [index for group in self.conflicts for index in group]
        return {*copies, *conflicting, *self.repeated_endings, *self.empty_endings}


class _CaseText(NamedTuple):
    """Holds a case's text with one space between tokens, and no final periods."""

    story: str
    # In alphabetical order.
    endings: list[str]
    right_ending: str
    # The symbols that can change the meaning, such as "+" or a decimal point. See `_SIGN`.
    signs: list[str]

    @classmethod
    def of(cls, case: Case, answer: int) -> "_CaseText":
        story = join_text(*case.context, case.question, case.lead_in, case.following and f"_ {case.following}")
        endings = sorted(case.endings, key=lambda ending: (_space_tokens(ending).casefold(), _space_tokens(ending)))
        signs = _SIGN.findall(join_text(story, *endings))
        return cls(
            _space_tokens(story), list(map(_space_tokens, endings)), _space_tokens(case.endings[answer - 1]), signs
        )

    def caseless(self) -> list[str]:
        return [text.casefold() for text in (self.story, *self.endings)]


def find_bad_cases(cases: list[Case], answers: list[int], similarity: Similarity | None = None) -> BadCases:
    duplicates, conflicts = _duplicates_and_conflicts(cases, answers, similarity or Similarity(cases))
    usual_count, cases_with_usual_count = Counter(len(case.endings) for case in cases).most_common(1)[0]
    min_endings = usual_count if cases_with_usual_count >= MIN_USUAL_COUNT_FRACTION * len(cases) else 0
    repeated = []
    empty = []
    for index, case in enumerate(cases):
        # Endings are compared exactly, because a case may test capitalisation, spacing or a symbol.
        endings = list(filter(None, map(str.strip, case.endings)))
        if len(set(endings)) < len(endings):
            repeated.append(index)
        if len(endings) < max(min_endings, len(case.endings)):
            empty.append(index)
    return BadCases(duplicates, conflicts, repeated, empty)


def _duplicates_and_conflicts(cases: list[Case], answers: list[int], similarity: Similarity) -> tuple[Groups, Groups]:
    """Returns the groups of duplicates, and the groups of cases with the same text but different answers.

    Minimal pairs are not returned. Those are similar cases that differ on purpose, as when one word flips the answer.
    """
    texts = {index: _CaseText.of(cases[index], answers[index]) for group in similarity.groups for index in group}

    def similar_neighbours(sort_key: Callable[[_CaseText], Any]) -> list[Pair]:
        ordered = (sorted(group, key=lambda index: sort_key(texts[index])) for group in similarity.groups)
        return similarity.filter_pairs(as_array(pair for group in ordered for pair in pairwise(group)))

    # MinHash compares only cases that are adjacent in its order, so it misses two copies if another similar case lies
    # between them. Sorting each group by its text makes the copies adjacent.
    pairs = {
        *similarity.pairs,
        *similar_neighbours(lambda text: (text.caseless(), text.story, text.endings)),
        *similar_neighbours(lambda text: (text.signs, text.right_ending.casefold(), text.caseless(), text.story)),
    }
    same_text = {(a, b) for a, b in pairs if _is_same_text(texts[a], texts[b])}
    disagreeing = {a for a, b in same_text if not _have_same_answer(texts[a], texts[b])}
    conflicts = [group for group in connected_groups(same_text, len(cases)) if disagreeing.intersection(group)]
    # `_is_copy` relies on the answers. A conflicting case has no reliable answer, so it is left out of that test.
    conflicting = {index for group in conflicts for index in group}
    copies = {(a, b) for a, b in pairs if conflicting.isdisjoint((a, b)) and _is_copy(texts[a], texts[b])}
    return connected_groups(same_text | copies, len(cases)), conflicts


def _space_tokens(text: str) -> str:
    return " ".join(_TOKEN.findall(text)).rstrip(". ")


def _is_same_text(first: _CaseText, second: _CaseText) -> bool:
    if first.caseless() != second.caseless():
        return False
    words = (" ".join([text.story, *text.endings]).split() for text in (first, second))
    changed = sum(a != b for a, b in zip(*words, strict=False))
    return not changed or (changed >= MIN_RECASED_WORDS and _is_any_all_lower_or_upper(first.story, second.story))


def _is_any_all_lower_or_upper(*texts: str) -> bool:
    return any(text.islower() or text.isupper() for text in texts)


def _is_copy(first: _CaseText, second: _CaseText) -> bool:
    """Returns whether two similar cases ask the same thing."""
    if first.signs != second.signs or not _have_same_answer(first, second):
        return False
    if first.story != second.story and first.story.casefold() == second.story.casefold():
        return _is_any_all_lower_or_upper(first.story, second.story)
    # If the story changed, the right ending may change only by the same words, as when a person is renamed.
    story_changes = _changed_words(first.story, second.story)
    return not story_changes or _changed_words(first.right_ending, second.right_ending) <= story_changes


def _changed_words(first: str, second: str) -> set[str]:
    return set(normalised_words(first)) ^ set(normalised_words(second))


def _have_same_answer(first: _CaseText, second: _CaseText) -> bool:
    return _best_matches_right_ending(first.right_ending, second) and _best_matches_right_ending(
        second.right_ending, first
    )


def _best_matches_right_ending(ending: str, other: _CaseText) -> bool:
    """Returns whether the ending is more like the other case's right ending than like any of its wrong ones."""
    tokens = set(ending.casefold().split())

    def closeness(text: str) -> tuple[bool, bool, float]:
        text_tokens = set(text.casefold().split())
        jaccard = len(tokens & text_tokens) / max(len(tokens | text_tokens), 1)
        return text == ending, text.casefold() == ending.casefold(), jaccard

    to_right = closeness(other.right_ending)
    return all(closeness(text) < to_right for text in other.endings if text != other.right_ending)
