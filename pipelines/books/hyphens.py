"""Joins wrapped lines, deciding whether a hyphen at the end of a line split a word or is part of a compound."""

import re
from collections.abc import Container
from functools import cache, cached_property
from string import punctuation

from common.text import to_nfc

SOFT_HYPHEN = "\u00ad"
HYPHENS = f"-‐{SOFT_HYPHEN}"
_MAX_WORD_PART_CHARACTERS = 40
# In a word that is split as "won-" and "derful", these match "won-" and "derful".
_BEFORE_BREAK = re.compile(rf"([^\W\d_]+)([{HYPHENS}])$")
_AFTER_BREAK = re.compile(r"[^\W\d_]+")


@cache
def english_words() -> Container[str]:
    """Returns a vocabulary of lower-case English words, for membership tests."""
    from spellchecker import SpellChecker  # Imported here, since it is slow and many books do not need it.

    return SpellChecker().word_frequency.dictionary


class LineJoiner:
    def __init__(self, book: str) -> None:
        self._book = book

    @cached_property
    def _words(self) -> set[str]:
        return {word.strip(f"{punctuation}“”‘’—") for word in map(to_nfc, set(self._book.lower().split()))}

    def join(self, lines: list[str]) -> str:
        if not any(line[-1] in HYPHENS for line in lines):
            return " ".join(lines)
        lines = list(map(to_nfc, lines))  # Compose accents, since the regexes do not match combining accents.
        return "".join([*map(self._with_separator, lines, lines[1:]), lines[-1]])

    def _with_separator(self, line: str, following: str) -> str:
        """Returns the line, ready to be joined to the next: with a space added, its final hyphen removed, or as is."""
        before = _BEFORE_BREAK.search(line[-_MAX_WORD_PART_CHARACTERS:])
        after = _AFTER_BREAK.match(following)
        if not before or not after:
            is_range = line[-1] == "-" and line[-2:-1].isalnum() and following[0].isalnum()
            return line if is_range else f"{line} "
        if following.startswith(("and ", "or ")) and before[1].lower() + after[0] not in english_words():
            return f"{line} "  # As in "pre- and post-war".
        if before[2] == SOFT_HYPHEN or self._is_one_word(before[1].lower(), after[0]):
            return line[:-1]
        return line

    def _is_one_word(self, start: str, rest: str) -> bool:
        """Returns whether the parts form one word.

        The book's spelling overrides the dictionary: if "to-day" occurs elsewhere in the book, the hyphen stays.
        """
        is_name = rest.istitle()
        rest = rest.lower()
        if f"{start}-{rest}" in self._words:
            return False
        if start + rest in self._words or start + rest in english_words():
            return True
        return not is_name and not (start in english_words() and rest in english_words())
