"""Takes a case's text apart: its story, its question and the lead-in that each ending finishes.

HellaSwag and COPA get the very strings of lm-evaluation-harness's tasks, extra spaces included, so that a language
model's figures can be set beside published ones.
"""

import re
import unicodedata

from common.cases import Case
from common.text import story_key
from pipelines.segmenting.documents import is_finished

# COPA's `question` is one of these words.
CONNECTIVES = {"cause": "because", "effect": "therefore"}
# HellaSwag's stories from WikiHow start so.
WIKIHOW_START = "[header]"
# The splitter leaves a lead-in in lower case with the sentence before it.
_LAST_STOP = re.compile(r"""(.*[.!?]["')]?) ([a-z].*)""")
_QUESTION_WORD = re.compile(r"(?:what|why|how|who|whom|whose|which)\b", re.IGNORECASE)


def without_wikihow_marks(text: str) -> str:
    return re.sub(r"\[[^\]]{0,200}\]", "", text.replace(" [title]", ". ")).replace("  ", " ")


def connective_for(question: str) -> str:
    """Returns the connective for COPA's `cause` or `effect`, or an empty string for a real question."""
    return CONNECTIVES.get(story_key([unicodedata.normalize("NFKC", question[:20])]), "")


def with_connective(case: Case, connective: str) -> Case:
    """Drops the story's last full stop, and continues each ending from the connective in lower case."""
    *earlier, last = case.context
    return case._replace(
        context=[*earlier, last.removesuffix(".")],
        lead_in=connective,
        endings=[f" {ending[:1].lower()}{ending[1:]}" for ending in case.endings],
    )


def with_lead_in(case: Case, is_expected: bool) -> Case:
    """Returns the case with its unfinished last sentence, if it has one, as the lead-in."""
    *earlier, last = [*case.context, case.question] if case.question else case.context
    if is_finished(last) or (case.question and _QUESTION_WORD.match(last)):
        return case
    if not (is_expected or _goes_on(earlier, last, case.endings)):
        return case
    if split := _LAST_STOP.fullmatch(last):
        earlier, last = [*earlier, split[1]], split[2]
    question = " ".join(earlier[len(case.context) :])
    return case._replace(context=earlier[: len(case.context)], question=question, lead_in=last)


def _goes_on(earlier: list[str], last: str, endings: list[str]) -> bool:
    """Returns whether the endings finish the last sentence. Text with no capitals or full stops is no evidence."""
    has_signs = last != last.lower() or any(map(is_finished, [*earlier, *endings]))
    return has_signs and sum(not ending.lstrip()[:1].isupper() for ending in endings) > len(endings) / 2
