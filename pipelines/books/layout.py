"""Groups a book's lines into paragraphs, for any style of wrapping, and drops page numbers and running headers.

A *running header* is a title that is repeated on many pages.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress, count, pairwise
from string import ascii_letters
from typing import NamedTuple

from common.text import normalize_text
from pipelines.segmenting.documents import is_finished

PAGE_BREAK = "\f"

SAMPLE_LINES = 1000
# A line without final punctuation is a heading if it fills less than this fraction of the line width.
HEADING_WIDTH_SHARE = 0.7
_LOWER_CASE_WORD = re.compile(r"[a-z]+")

MAX_HEADER_CHARACTERS = 80
# A line is a page number or a running header only if it occurs at least this many times.
MIN_PAGES = 3
# Numbered lines are page numbers if more than this fraction of them interrupt a sentence. Section numbers never do.
MID_SENTENCE_SHARE = 1 / 5
# Matches a line that starts or ends with a number, such as "Page 12", "- 12 -" or "THE TITLE 12".
_NUMBERED_LINE = re.compile(r"\W*+(?:(?i:page|pg|p)\.? )?\d{1,4}\b.*|[A-Z].*\s\d{1,4}")
_NUMBER = re.compile(r"\s*+\d++\s*+")


class Line(NamedTuple):
    text: str
    indent: int
    blank_lines_before: int
    # Blank lines before the first line of a page do not indicate a new paragraph.
    opens_page: bool = False

    @property
    def is_finished(self) -> bool:
        return self.text[-1] not in ascii_letters and is_finished(normalize_text(self.text[-8:]).rstrip("_*"))

    def runs_on_from(self, before: "Line") -> bool:
        """Returns whether this line continues a sentence that the line `before` left unfinished."""
        return self.text[0].islower() and not before.is_finished


@dataclass(frozen=True)
class Lines:
    """Stores a book's lines as parallel lists. A `Line` is built only on access, since most are never needed."""

    raw: list[str]
    texts: list[str]
    blank_lines_before: list[int]
    # The indices of the lines that start a new page.
    page_tops: set[int]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> Line:
        text = self.texts[index]
        return Line(text, self.raw[index].index(text[0]), self.blank_lines_before[index], index in self.page_tops)

    def pairs_with_previous(self, indices: Iterable[int]) -> list[tuple[Line, Line]]:
        """Returns (previous line, line) for each index."""
        return [(self[index - 1], self[index]) for index in indices]


def lines_of(text: str) -> Lines:
    """Returns the lines that are not blank."""
    lines = Lines([], [], [], set())
    for page in text.replace("\r\r\n", "\n").split(PAGE_BREAK):
        raw = page.splitlines()
        stripped = list(map(str.strip, raw))
        numbers = list(compress(count(), stripped))
        if numbers and lines:
            lines.page_tops.add(len(lines))
        lines.raw.extend(compress(raw, stripped))
        lines.texts.extend(filter(None, stripped))
        lines.blank_lines_before.extend([number - before - 1 for before, number in pairwise([-1, *numbers])])
    return lines


class Wrapping(NamedTuple):
    # The number of blank lines between a paragraph's lines: 1 in a double-spaced book.
    spacing: int
    # The estimated wrap width. A line that breaks in mid-sentence had no room for the next word, so this is the 2nd
    # percentile of the lengths that such lines would have with that word added.
    width: int
    # The indent of a paragraph's lines, other than its first.
    margin: int


def blocks_of(text: str) -> list[list[str]]:
    """Returns each paragraph's lines."""
    lines = without_page_headers(lines_of(text))
    if not lines:
        return []
    step = (len(lines) - 1) // SAMPLE_LINES + 1
    sample = lines.pairs_with_previous(index for index in range(1, len(lines), step) if index not in lines.page_tops)
    wrapping = _detect_wrapping(sample)
    if wrapping and not _indents_or_short_lines_mark_paragraphs(sample, wrapping):
        # The common case: a paragraph can start only after a blank line or a page break.
        after_blanks = set(compress(count(), map(wrapping.spacing.__lt__, lines.blank_lines_before)))
        tops = {
            index
            for index in lines.page_tops
            if index and _looks_like_paragraph_start(lines[index - 1], lines[index], wrapping)
        }
        starts = sorted((after_blanks - lines.page_tops - {0}) | tops)
    else:
        neighbours = pairwise(map(lines.__getitem__, range(len(lines))))
        starts = [index for index, pair in enumerate(neighbours, 1) if _starts_paragraph(*pair, wrapping)]
    return [lines.texts[start:end] for start, end in pairwise([0, *starts, len(lines)])]


def _starts_paragraph(before: Line, line: Line, wrapping: Wrapping | None) -> bool:
    if not wrapping:
        return (line.blank_lines_before > 0 and not line.opens_page) or not line.runs_on_from(before)
    return (line.blank_lines_before > wrapping.spacing and not line.opens_page) or _looks_like_paragraph_start(
        before, line, wrapping
    )


def _length_with_next_word(before: Line, line: Line) -> int:
    """Returns the length that `before` would have if the first word of `line` were added to it."""
    return before.indent + len(before.text) + 1 + len(line.text.partition(" ")[0])


def _detect_wrapping(neighbours: list[tuple[Line, Line]]) -> Wrapping | None:
    """Returns how the lines are wrapped, or None if each line is a paragraph or a sentence."""
    mid_sentence_breaks = [(before, line) for before, line in neighbours if line.runs_on_from(before)]
    if not mid_sentence_breaks:
        return None
    ((spacing, spacing_count),) = Counter(line.blank_lines_before for _, line in mid_sentence_breaks).most_common(1)
    # In a wrapped book, whatever its spacing, more than one line in four continues a sentence.
    if spacing_count <= sum(line.blank_lines_before <= spacing for _, line in neighbours) / 4:
        return None
    widths = sorted(_length_with_next_word(*pair) for pair in mid_sentence_breaks)
    ((margin, _),) = Counter(line.indent for _, line in mid_sentence_breaks).most_common(1)
    return Wrapping(spacing, widths[len(widths) // 50], margin)


def _indents_or_short_lines_mark_paragraphs(neighbours: list[tuple[Line, Line]], wrapping: Wrapping) -> bool:
    """Returns whether indents and short lines start more paragraphs than blank lines do."""
    # Compare the two counts, because a book that separates paragraphs by blank lines also has some indents and short
    # lines, in verse or letters.
    close = [(before, line) for before, line in neighbours if line.blank_lines_before <= wrapping.spacing]
    starts_without_blank_line = sum(
        before.is_finished and _looks_like_paragraph_start(before, line, wrapping) for before, line in close
    )
    return starts_without_blank_line > len(neighbours) - len(close)


def _looks_like_paragraph_start(before: Line, line: Line, wrapping: Wrapping) -> bool:
    """Returns whether the line starts a paragraph: it is indented, opens dialogue, or follows a short line."""
    if line.text[0].islower():
        return False
    if line.indent != wrapping.margin or (before.text[-1] == ":" and line.text[0] in "\"'“‘"):
        return True
    if not before.is_finished:
        # A line may end early before a name, but a paragraph rarely ends with a lower-case word such as "of".
        ends_as_a_title = not _LOWER_CASE_WORD.fullmatch(before.text.rpartition(" ")[2])
        return _length_with_next_word(before, line) < wrapping.width * (1 if ends_as_a_title else HEADING_WIDTH_SHARE)
    is_heading = len(line.text) < HEADING_WIDTH_SHARE * wrapping.width and not line.is_finished
    return is_heading or _length_with_next_word(before, line) < wrapping.width


def without_page_headers(lines: Lines) -> Lines:
    numbers = [index for series in _numbered_series(lines) if _are_page_numbers(lines, series) for index in series]
    headers = {*numbers, *_running_headers(lines, numbers)}
    if not headers:
        return lines
    kept = [index for index in range(len(lines)) if index not in headers]
    tops = {new_index for new_index, index in enumerate(kept) if index - 1 in headers or index in lines.page_tops}
    return Lines(
        [lines.raw[i] for i in kept], [lines.texts[i] for i in kept], [lines.blank_lines_before[i] for i in kept], tops
    )


def _numbered_series(lines: Lines) -> list[list[int]]:
    """Groups the indices of lines that differ only in a number, such as "Page 1" and "Page 2"."""
    series = defaultdict(list)
    for index, text in enumerate(lines.texts):
        # This cheap check avoids running the regular expression on nearly every line.
        may_be_numbered = len(text) <= MAX_HEADER_CHARACTERS and (
            text[-1].isdigit() or not text[0].isalpha() or text[0] in "Pp"
        )
        if may_be_numbered and _NUMBERED_LINE.fullmatch(text) and not lines[index].is_finished:
            series[_NUMBER.sub("0", text)].append(index)
    return [indices for indices in series.values() if len({lines[index].text for index in indices}) >= MIN_PAGES]


def _are_page_numbers(lines: Lines, series: list[int]) -> bool:
    """Returns whether the series of numbered lines are page numbers, rather than section numbers."""
    headers = _recurring_titles(lines, [index + 1 for index in series])
    following = [index + 2 if index + 1 in headers else index + 1 for index in series]
    mid_sentence = sum(lines[index].text[0].islower() for index in following if index < len(lines))
    return mid_sentence > MID_SENTENCE_SHARE * len(series)


def _running_headers(lines: Lines, numbers: list[int]) -> set[int]:
    return _recurring_titles(lines, [*lines.page_tops, *(index + step for index in numbers for step in (-1, 1))])


def _recurring_titles(lines: Lines, indices: list[int]) -> set[int]:
    """Returns the indices of the title-like lines that occur at least `MIN_PAGES` times among the given lines."""
    titles = {index: lines[index].text for index in indices if 0 <= index < len(lines) and _may_be_title(lines[index])}
    counts = Counter(titles.values())
    return {index for index, title in titles.items() if counts[title] >= MIN_PAGES}


def _may_be_title(line: Line) -> bool:
    return len(line.text) <= MAX_HEADER_CHARACTERS and line.text[0].isupper() and line.text[-1].isalnum()
