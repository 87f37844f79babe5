"""Reads a story with a blank that each ending fills, as in WinoGrande."""

import re

from common.cases import Case, join_text
from pipelines.segmenting.documents import is_finished

ANY_BLANK = re.compile("_+")
# In sets other than WinoGrande, a blank must stand alone, so that a name such as `file_name` does not match.
_SEPARATE_BLANK = re.compile(r"(?<!\w)_+(?!\w)")


def split_at_blank(case: Case, is_expected: bool) -> Case | None:
    """Splits a case at its blank: "Tom saw _ today." gives the `lead_in` "Tom saw" and the `following` "today."

    `is_expected` means that the file is known to have blanks. Returns None if the case does not have exactly one
    blank, or if the endings do not fill the blank.
    """
    parts = [*case.context, case.question] if case.question else case.context
    pattern = ANY_BLANK if is_expected else _SEPARATE_BLANK
    blanks = [(index, blank) for index, part in enumerate(parts) if "_" in part for blank in pattern.finditer(part)]
    if len(blanks) != 1:
        return None
    ((index, blank),) = blanks
    if case.question and index < len(case.context):  # The endings answer the question, and do not fill the blank.
        return None
    earlier = parts[:index]
    lead_in = parts[index][: blank.start()].strip()
    if is_finished(lead_in):
        earlier = [*earlier, lead_in]
        lead_in = ""
    following = join_text(parts[index][blank.end() :], *parts[index + 1 :], case.following)
    if not is_expected:
        is_blank_in_question = following.endswith("?") and (blank[0] == "_" or index < len(parts) - 1)
        is_blank_mid_sentence = bool(lead_in)
        are_endings_sentences = all(_is_sentence(ending) for ending in case.endings)
        if is_blank_in_question or (is_blank_mid_sentence and are_endings_sentences):
            return None
    return Case(case.id, earlier, case.endings, lead_in=lead_in, following=following)


def _is_sentence(text: str) -> bool:
    return text[:1].isupper() and is_finished(text)
