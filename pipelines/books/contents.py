"""Finds a book's tables of contents: lists that follow a heading such as "Contents", or that name its chapters."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress, count, groupby

from pipelines.segmenting.documents import Paragraphs

LONGEST_TITLE = 120
# Without a "Contents" heading, a list counts as a table of contents if it names at least this many chapters.
MIN_ENTRIES = 3
# A paragraph is an entry if chapter titles make up at least this fraction of its letters.
MIN_TITLE_SHARE = 0.7

_CONTENTS_HEADING = re.compile(
    r"[# ]*+(?i:(?:table of |list of )?(?:contents|illustrations)(?: of (?:the \w+ volume|vol\w*\.? \w+))?)"
    r"[.:]?(?: (?=[^a-z])|$)"
)
_NUMBER = r"(?:\d{1,3}|[IVXLC]{1,7})"
# Matches the numbering before a chapter's title, such as "Chapter One: " or "IV. ".
_CHAPTER_LABEL = re.compile(rf"[-•# ]*(?:(?i:chapter|book|part) [\w-]+|{_NUMBER}(?=[.:)—]|$| [^a-z]))[.:)— ]*")
_PAGE_NUMBER = re.compile(r"(?:\.\.\.| )(?:p\. |page )?\d{1,4}\.?$")
# Matches the boundary between entries that are joined in one paragraph, or between topics in a chapter's summary.
_BETWEEN_ENTRIES = re.compile(r"""(?: \d{1,3}[.)]? | [IVXLC]{1,7}\. |—)(?=["']?[A-Z])""")
# Matches the words that are compared between an entry and a chapter's heading. Numerals and labels such as "chapter"
# are excluded, because the heading may omit them.
_WORD = re.compile(r"\b(?!(?:[ivxlc]+|chapter|book|part|page)\b)[^\W\d_]{2,}")
_QUOTES = ('"', "'")
# Only this many leading characters are searched for a paragraph's first two words.
_OPENING_CHARACTERS = 40
# Matches a word that a title would nearly always capitalise: four letters or more, and not a preposition or the like.
_LONG_WORD = re.compile(r"\b(?!(?:with|from|into|upon|over|that|than|under|through)\b)[A-Za-z]{4,}")


class ContentsFinder:
    def __init__(self, paragraphs: Paragraphs, is_heading: Callable[[str], bool]) -> None:
        self._paragraphs = paragraphs
        self._is_heading = is_heading

    def entries(self, front_paragraphs: int) -> set[int]:
        """Returns the indices of the paragraphs that hold entries.

        A table with a heading may be anywhere. Other tables must be in the first `front_paragraphs` paragraphs.
        """
        indices: set[int] = set()
        if front_paragraphs and len(self._paragraphs) > 2 * MIN_ENTRIES:  # Each chapter has a heading and some prose.
            indices.update(self._entries_without_heading(front_paragraphs))
        for index in compress(count(), map(_CONTENTS_HEADING.match, self._paragraphs)):
            indices.update(self._entries_from(index))
        return indices

    def _entries_from(self, start: int) -> Iterator[int]:
        """Yields the entries from a "Contents" heading on, up to the first chapter or the first paragraph of prose."""
        listed_words = ""
        # Paragraphs that look like entries but may be the first words of a chapter, such as a date.
        doubtful: list[int] = []
        follows_other_heading = False
        for index in range(start, len(self._paragraphs)):
            if index > start and _CONTENTS_HEADING.match(self._paragraphs[index]):
                yield from doubtful  # Stop here. `entries` starts a new search at this heading.
                return
            text = _without_contents_heading(self._paragraphs[index])
            words = _comparable_words(text)
            if not text:
                continue
            if self._is_heading(text):
                yield from doubtful
                if self._titles.get(words) == index and words in listed_words:
                    return  # This heading was listed earlier and does not recur, so its chapter starts here.
                doubtful = []
                follows_other_heading = True
            elif self._titles_in(index):
                yield from [*doubtful, index]
                doubtful = []
            elif _looks_like_entry(text) or _has_several_entries(text):
                doubtful.append(index)
            else:
                break
            listed_words += words
        if not follows_other_heading:
            yield from doubtful

    def _entries_without_heading(self, front_paragraphs: int) -> Iterator[int]:
        if len(self._titles) < MIN_ENTRIES:
            return
        titles = {index: self._titles_in(index) for index in range(min(front_paragraphs, len(self._paragraphs)))}
        for _, group in groupby(titles, lambda index: bool(titles[index])):
            run = list(group)
            if len({title for index in run for title in titles[index]}) >= MIN_ENTRIES:
                yield from run

    def _titles_in(self, index: int) -> list[str]:
        """Returns the chapter titles that the paragraph lists, counting only chapters that come after the paragraph.

        Returns [] if those titles make up less than `MIN_TITLE_SHARE` of the paragraph.
        """
        if self._paragraphs[index].startswith(_QUOTES):
            return []
        paragraph = _without_contents_heading(self._paragraphs[index])
        if self._cannot_start_with_title(paragraph):
            return []
        words = _comparable_words(paragraph)
        titles = [title for title, last_index in self._titles.items() if last_index > index and title in words]
        rest = words
        for title in sorted(titles, key=len, reverse=True):
            rest = rest.replace(title, " ")
        return titles if len(rest.strip()) < (1 - MIN_TITLE_SHARE) * len(words) else []

    def _cannot_start_with_title(self, paragraph: str) -> bool:
        """Returns True if the paragraph's first words begin no chapter title. This quickly rules out most prose."""
        words = _WORD.findall(paragraph[:_OPENING_CHARACTERS].lower())
        return self._title_openings.isdisjoint([tuple(words[:1]), tuple(words[:2])])

    @cached_property
    def _title_openings(self) -> set[tuple[str, ...]]:
        return {tuple(title.split()[:2]) for title in self._titles}

    @cached_property
    def _titles(self) -> dict[str, int]:
        """Maps each heading, and each title below a bare chapter number, to the index of its last occurrence."""
        titles = {}
        paragraphs = self._paragraphs
        short = [
            index for index, text in enumerate(paragraphs) if len(text) < LONGEST_TITLE and text[:1] not in _QUOTES
        ]
        for index in short:
            if self._is_heading(paragraphs[index]):
                has_title_below = _CHAPTER_LABEL.fullmatch(paragraphs[index]) and index + 1 < len(paragraphs)
                title_index = index + 1 if has_title_below else index
                if len(paragraphs[title_index]) < LONGEST_TITLE:
                    titles[_comparable_words(paragraphs[title_index])] = title_index
        titles.pop("", None)
        return titles


def _without_contents_heading(paragraph: str) -> str:
    """Removes a "Contents" heading, which is joined to the first entry if no blank line separates them."""
    heading = _CONTENTS_HEADING.match(paragraph)
    return paragraph[heading.end() :] if heading else paragraph


def _comparable_words(text: str) -> str:
    """Returns the words in lower case, without numbering, and padded with spaces so that only whole words match."""
    words = _WORD.findall(text.lower())
    return f" {'  '.join(words)} " if words else ""


def _looks_like_entry(text: str) -> bool:
    if len(text) < LONGEST_TITLE and (_CHAPTER_LABEL.match(text) or _PAGE_NUMBER.search(text)):
        return True
    long_words = _LONG_WORD.findall(text)
    return sum(word.islower() for word in long_words) < len(long_words) / 4


def _has_several_entries(text: str) -> bool:
    entries = _BETWEEN_ENTRIES.split(text)
    return len(entries) >= MIN_ENTRIES and len(text) / len(entries) < LONGEST_TITLE / 2
