"""A list of English words, for putting together one that a book has parted."""

from collections.abc import Container
from functools import cache


@cache
def english_words() -> Container[str]:
    """In lower case."""
    from spellchecker import SpellChecker  # It takes a moment to load, and many books need none.

    return SpellChecker().word_frequency.dictionary
