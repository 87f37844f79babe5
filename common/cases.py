"""A case, and the rules that every command shares for choosing an ending and for grading that choice."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from common.text import story_key

# The choice of a system that gave none. Endings count from 1.
NO_CHOICE = 0
# The rules of lm-evaluation-harness. Both follow from the rule `sum`.
ACC, ACC_NORM = HARNESS_RULES = "acc", "acc_norm"
_CLOSING_PUNCTUATION = re.compile(r"""(?>'s|[.,;:!?)'"]|-\w+)*+(?= |$)""")


class Case(NamedTuple):
    """A story with two or more endings. Its answer is stored separately, so that no scorer can see it."""

    id: str
    context: list[str]
    endings: list[str]
    # A question about the story, which each ending answers.
    question: str = ""
    # The start of the sentence that each ending finishes.
    lead_in: str = ""
    # The text that comes after the ending.
    following: str = ""

    def joined(self) -> "Case":
        """Returns the case as only a story and whole endings, with the other parts joined to those."""
        case = self.with_punctuated_endings()
        endings = [join_text(case.lead_in, ending, case.following) for ending in case.endings]
        return Case(self.id, [*self.context, self.question] if self.question else self.context, endings)

    def with_punctuated_endings(self) -> "Case":
        """Moves punctuation that opens the following text onto the endings, so that no space comes before it."""
        if not (match := _CLOSING_PUNCTUATION.match(self.following)) or not match[0]:
            return self
        endings = [ending + match[0] for ending in self.endings]
        return self._replace(endings=endings, following=self.following[match.end() :].lstrip())

    @property
    def story_id(self) -> str:
        """Returns a key that is the same for cases that share a story. A case may have only a sentence's parts."""
        return story_key(self.context or [self.lead_in, self.following])


def join_text(*parts: str) -> str:
    return " ".join(filter(None, map(str.strip, parts)))


def best_endings(case: Case, scores: Sequence[float]) -> list[str]:
    """Returns the distinct endings that have the highest score. More than one is a tie."""
    highest = max(scores)
    return list(dict.fromkeys(ending for ending, score in zip(case.endings, scores, strict=True) if score == highest))


def is_tie(case: Case, scores: Sequence[float]) -> bool:
    return len(best_endings(case, scores)) > 1


def choose(case: Case, scores: Sequence[float]) -> int:
    """Returns the best ending, counted from 1.

    A tie is broken at random, seeded by the case's text. So it favours no place and no spelling, and always repeats.
    """

    def draw(ending: str) -> bytes:
        text = "\n".join([*case.context, case.question, case.lead_in, case.following, *sorted(best), ending])
        return hashlib.sha256(text.encode(errors="replace")).digest()

    best = best_endings(case, scores)
    return case.endings.index(max(best, key=draw) if best[1:] else best[0]) + 1


def correct_choices(case: Case, answer: int) -> list[int]:
    """Returns every place of the right ending's text, since a case may list that more than once."""
    return [number for number, ending in enumerate(case.endings, 1) if ending == case.endings[answer - 1]]


def per_character(endings: Sequence[str], log_likelihoods: Sequence[float]) -> list[float]:
    """Returns the scores behind lm-evaluation-harness's `acc_norm`. Its `acc` takes the log-likelihoods as they are."""
    return [total / max(len(ending), 1) for ending, total in zip(endings, log_likelihoods, strict=True)]
