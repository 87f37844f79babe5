"""Defines a case (a story with candidate endings), and how every command chooses an ending and grades that choice."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from common.text import story_key

# The choice that is recorded when a system gives no answer. Endings count from 1.
NO_CHOICE = 0
# lm-evaluation-harness's scoring rules. Both start from each ending's total log-likelihood (the rule `sum`).
ACC = "acc"
ACC_NORM = "acc_norm"
HARNESS_RULES = (ACC, ACC_NORM)
# Matches text that attaches to the previous word without a space, such as ".", "'s" or "-like".
_CLOSING_PUNCTUATION = re.compile(r"""(?>'s|[.,;:!?)'"]|-\w+)*+(?= |$)""")


class Case(NamedTuple):
    """A story with two or more candidate endings. The answer is stored separately, so that no scorer can see it.

    Args:
        id: The case's id.
        context: The sentences of the story.
        endings: The candidate endings.
        question: A question about the story, which each ending answers.
        lead_in: The start of the sentence that each ending finishes.
        following: The text that comes after the ending.

    Example:
        >>> case = Case("1", ["Tom bought a kite."], ["flew it.", "ate it."], lead_in="Then he")
        >>> case.joined().endings
        ['Then he flew it.', 'Then he ate it.']
    """

    id: str
    context: list[str]
    endings: list[str]
    question: str = ""
    lead_in: str = ""
    following: str = ""

    def joined(self) -> "Case":
        """Merges the optional parts of the case into its context and endings.

        Returns:
            A case whose context ends with the question, and whose endings include the lead-in and the following text.
        """
        case = self.with_punctuated_endings()
        endings = [join_text(case.lead_in, ending, case.following) for ending in case.endings]
        return Case(self.id, [*self.context, self.question] if self.question else self.context, endings)

    def with_punctuated_endings(self) -> "Case":
        """Moves leading punctuation from `following` onto each ending, so that joining gives "red." and not "red ."."""
        if not (match := _CLOSING_PUNCTUATION.match(self.following)) or not match[0]:
            return self
        endings = [ending + match[0] for ending in self.endings]
        return self._replace(endings=endings, following=self.following[match.end() :].lstrip())

    @property
    def story_id(self) -> str:
        """A key shared by cases with the same context. A case with no context uses its lead-in and `following`."""
        return story_key(self.context or [self.lead_in, self.following])


def join_text(*parts: str) -> str:
    return " ".join(filter(None, map(str.strip, parts)))


def best_endings(case: Case, scores: Sequence[float]) -> list[str]:
    """Returns the distinct endings that have the highest score. More than one means a tie."""
    highest = max(scores)
    return list(dict.fromkeys(ending for ending, score in zip(case.endings, scores, strict=True) if score == highest))


def is_tie(case: Case, scores: Sequence[float]) -> bool:
    return len(best_endings(case, scores)) > 1


def choose(case: Case, scores: Sequence[float]) -> int:
    """Returns the number of the highest-scoring ending, counted from 1.

    Ties are broken at random, seeded by the case's text. The result is reproducible, and favours no position or
    spelling.
    """

    def draw(ending: str) -> bytes:
        text = "\n".join([*case.context, case.question, case.lead_in, case.following, *sorted(best), ending])
        return hashlib.sha256(text.encode(errors="replace")).digest()

    best = best_endings(case, scores)
    chosen = max(best, key=draw) if len(best) > 1 else best[0]
    return case.endings.index(chosen) + 1


def correct_choices(case: Case, answer: int) -> list[int]:
    """Returns the 1-based numbers of the correct endings. There are several if the correct text is repeated."""
    return [number for number, ending in enumerate(case.endings, 1) if ending == case.endings[answer - 1]]


def per_character(endings: Sequence[str], log_likelihoods: Sequence[float]) -> list[float]:
    """Divides each log-likelihood by its ending's length in characters, as lm-evaluation-harness's `acc_norm` does."""
    return [total / max(len(ending), 1) for ending, total in zip(endings, log_likelihoods, strict=True)]
