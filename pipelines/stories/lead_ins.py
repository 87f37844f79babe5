"""Splits a case's text into its story, its question and its lead-in: the start of a sentence that each ending finishes.

For HellaSwag and COPA, the strings are exactly those of lm-evaluation-harness, extra spaces included, so that a
language model's accuracy is comparable with published results.
"""

import re
import unicodedata

from common.cases import Case
from common.text import story_key
from pipelines.segmenting.documents import is_finished

# COPA's `question` is one of these words.
CONNECTIVES = {"cause": "because", "effect": "therefore"}
# HellaSwag's stories from WikiHow start with this marker.
WIKIHOW_START = "[header]"
# The sentence splitter leaves a lowercase lead-in attached to the previous sentence. This pattern separates them.
_LAST_SENTENCE_BREAK = re.compile(r"""(.*[.!?]["')]?) ([a-z].*)""")
_QUESTION_WORD = re.compile(r"(?:what|why|how|who|whom|whose|which)\b", re.IGNORECASE)


def without_wikihow_marks(text: str) -> str:
    return re.sub(r"\[[^\]]{0,200}\]", "", text.replace(" [title]", ". ")).replace("  ", " ")


def connective_for(question: str) -> str:
    """Returns the connective for COPA's `cause` or `effect`, or an empty string for a real question."""
    return CONNECTIVES.get(story_key([unicodedata.normalize("NFKC", question[:20])]), "")


def with_connective(case: Case, connective: str) -> Case:
    """Joins the story to each ending with the connective: drops the final period, and lowercases each first letter."""
    *earlier, last = case.context
    return case._replace(
        context=[*earlier, last.removesuffix(".")],
        lead_in=connective,
        endings=[f" {ending[:1].lower()}{ending[1:]}" for ending in case.endings],
    )


def with_lead_in(case: Case, is_expected: bool) -> Case:
    """Moves an unfinished last sentence, such as "Then he", to the lead-in. Other cases are returned unchanged."""
    *earlier, last = [*case.context, case.question] if case.question else case.context
    if is_finished(last) or (case.question and _QUESTION_WORD.match(last)):
        return case
    if not (is_expected or _endings_continue(earlier, last, case.endings)):
        return case
    if split := _LAST_SENTENCE_BREAK.fullmatch(last):
        earlier = [*earlier, split[1]]
        last = split[2]
    question = " ".join(earlier[len(case.context) :])
    return case._replace(context=earlier[: len(case.context)], question=question, lead_in=last)


def _endings_continue(earlier: list[str], last: str, endings: list[str]) -> bool:
    """Returns whether the endings finish the last sentence, judging by whether most of them are uncapitalised.

    Returns False for text with no capitals or periods, where a lowercase ending is no evidence.
    """
    has_evidence = last != last.lower() or any(map(is_finished, [*earlier, *endings]))
    uncapitalised = sum(not ending.lstrip()[:1].isupper() for ending in endings)
    return has_evidence and uncapitalised > len(endings) / 2
