"""Groups a book's lines into paragraphs, however they are wrapped, and drops page numbers and running heads."""

import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from common.text import normalize_text
from pipelines.segmenting.documents import is_finished

PAGE_BREAK = "\f"

SAMPLE_LINES = 2000
# A line with no last stop that fills less of the width than this is a heading.
HEADING_LINE = 0.7
_LOWER_CASE_WORD = re.compile(r"[a-z]+")

LONGEST_HEAD = 80
# A line is a page number or a running head only if it recurs this often.
MIN_PAGES = 3
# Pages often turn in mid-sentence. Numbered sections never begin there.
MID_SENTENCE_SHARE = 1 / 5
_NUMBERED = re.compile(r"\W*+(?:(?i:page|pg|p)\.? )?\d{1,4}\b.*|[A-Z].*\s\d{1,4}")
_NUMBER = re.compile(r"\s*+\d++\s*+")


class Line(NamedTuple):
    text: str
    indent: int
    blank_lines_before: int
    # The blank lines before such a line say nothing of paragraphs.
    opens_page: bool = False

    @property
    def is_finished(self) -> bool:
        return is_finished(normalize_text(self.text[-8:]).rstrip("_*"))

    def runs_on_from(self, before: "Line") -> bool:
        return self.text[0].islower() and not before.is_finished


def lines_of(text: str) -> list[Line]:
    """Returns the lines that are not blank."""
    lines: list[Line] = []
    for page in text.replace("\r\r\n", "\n").split(PAGE_BREAK):
        blank_lines, opens_page = 0, bool(lines)
        for raw in page.splitlines():
            if stripped := raw.strip():
                lines.append(Line(stripped, raw.index(stripped[0]), blank_lines, opens_page))
                blank_lines, opens_page = 0, False
            else:
                blank_lines += 1
    return lines


class Wrapping(NamedTuple):
    # The blank lines within a paragraph: 1 in a double-spaced book.
    spacing: int
    # Nearly every line that runs on would be at least this long with the next word.
    width: int
    # The indent of a paragraph's later lines.
    margin: int


def blocks_of(text: str) -> list[list[str]]:
    """Returns each paragraph's lines."""
    lines = without_page_headers(lines_of(text))
    if not lines:
        return []
    neighbours = list(pairwise(lines))
    sample = [pair for pair in neighbours[:: len(neighbours) // SAMPLE_LINES + 1] if not pair[1].opens_page]
    wrapping = _wrapping(sample)
    by_shape = wrapping is not None and _shape_marks_paragraphs(sample, wrapping)
    blocks = [[lines[0].text]]
    for before, line in neighbours:
        if not wrapping:
            is_new = (line.blank_lines_before > 0 and not line.opens_page) or not line.runs_on_from(before)
        elif line.opens_page:
            is_new = _looks_new(before, line, wrapping)
        else:
            is_new = line.blank_lines_before > wrapping.spacing or (by_shape and _looks_new(before, line, wrapping))
        if is_new:
            blocks.append([])
        blocks[-1].append(line.text)
    return blocks


def _with_next_word(before: Line, line: Line) -> int:
    return before.indent + len(before.text) + 1 + len(line.text.partition(" ")[0])


def _wrapping(neighbours: list[tuple[Line, Line]]) -> Wrapping | None:
    """Returns how the lines are wrapped, or None if each line is a paragraph or a sentence."""
    running_on = [(before, line) for before, line in neighbours if line.runs_on_from(before)]
    if not running_on:
        return None
    ((spacing, count),) = Counter(line.blank_lines_before for _, line in running_on).most_common(1)
    # However it is spaced, a wrapped book has a sentence run on in more than one line of four.
    if count <= sum(line.blank_lines_before <= spacing for _, line in neighbours) / 4:
        return None
    widths = sorted(_with_next_word(*pair) for pair in running_on)
    ((margin, _),) = Counter(line.indent for _, line in running_on).most_common(1)
    return Wrapping(spacing, widths[len(widths) // 50], margin)


def _shape_marks_paragraphs(neighbours: list[tuple[Line, Line]], wrapping: Wrapping) -> bool:
    """Returns whether indents and short lines mark paragraphs. If blank lines do, those are only verse or a letter."""
    close = [(before, line) for before, line in neighbours if line.blank_lines_before <= wrapping.spacing]
    by_shape = sum(before.is_finished and _looks_new(before, line, wrapping) for before, line in close)
    return by_shape > len(neighbours) - len(close)


def _looks_new(before: Line, line: Line, wrapping: Wrapping) -> bool:
    """Returns whether the line starts a paragraph: it is indented, opens a speech, or follows a short line."""
    if line.text[0].islower():
        return False
    if line.indent != wrapping.margin or (before.text[-1] == ":" and line.text[0] in "\"'“‘"):
        return True
    if not before.is_finished:
        # A line may stop short before a name, but hardly after a word such as "of".
        ends_as_a_title = not _LOWER_CASE_WORD.fullmatch(before.text.rpartition(" ")[2])
        return _with_next_word(before, line) < wrapping.width * (1 if ends_as_a_title else HEADING_LINE)
    is_heading = len(line.text) < HEADING_LINE * wrapping.width and not line.is_finished
    return is_heading or _with_next_word(before, line) < wrapping.width


def without_page_headers(lines: list[Line]) -> list[Line]:
    numbers = [index for series in _numbered_series(lines) if _counts_pages(lines, series) for index in series]
    headers = {*numbers, *_running_heads(lines, numbers)}
    if not headers:
        return lines
    return [
        line._replace(opens_page=True) if index - 1 in headers else line
        for index, line in enumerate(lines)
        if index not in headers
    ]


def _numbered_series(lines: list[Line]) -> list[list[int]]:
    """Returns groups of indices of short lines that differ only in their number."""
    series = defaultdict(list)
    for index, line in enumerate(lines):
        if len(line.text) <= LONGEST_HEAD and _NUMBERED.fullmatch(line.text) and not line.is_finished:
            series[_NUMBER.sub("0", line.text)].append(index)
    return [places for places in series.values() if len({lines[index].text for index in places}) >= MIN_PAGES]


def _counts_pages(lines: list[Line], series: list[int]) -> bool:
    heads = _recurring(lines, [index + 1 for index in series])
    following = [index + 2 if index + 1 in heads else index + 1 for index in series]
    mid_sentence = sum(lines[index].text[0].islower() for index in following if index < len(lines))
    return mid_sentence > MID_SENTENCE_SHARE * len(series)


def _running_heads(lines: list[Line], numbers: list[int]) -> set[int]:
    tops = [index for index, line in enumerate(lines) if line.opens_page]
    return _recurring(lines, [*tops, *(index + step for index in numbers for step in (-1, 1))])


def _recurring(lines: list[Line], places: list[int]) -> set[int]:
    """Returns the indices, among these, of lines whose title stands at several of them."""
    titles = {index: lines[index].text for index in places if 0 <= index < len(lines) and _may_be_title(lines[index])}
    counts = Counter(titles.values())
    return {index for index, title in titles.items() if counts[title] >= MIN_PAGES}


def _may_be_title(line: Line) -> bool:
    return len(line.text) <= LONGEST_HEAD and line.text[0].isupper() and line.text[-1].isalnum()
