"""How a book's lines make paragraphs: whether they are wrapped, and what then marks a new paragraph."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from common.text import plain
from pipelines.segmenting.documents import is_finished

SAMPLE_LINES = 2000
# A line with no last stop that fills less of the width than this is a heading.
HEADING_LINE = 0.7
_LOWER_CASE_WORD = re.compile(r"[a-z]+")


class Line(NamedTuple):
    text: str
    indent: int
    blank_lines_before: int


class Wrapping(NamedTuple):
    # The blank lines within a paragraph: 1 in a double-spaced book.
    spacing: int
    # Nearly every line that runs on would be at least this long with the next word.
    width: int
    # The indent of a paragraph's later lines.
    margin: int


def blocks_of(text: str) -> list[list[str]]:
    """Each paragraph's lines."""
    lines = _lines(text)
    if not lines:
        return []
    neighbours = list(pairwise(lines))
    sample = neighbours[:: len(neighbours) // SAMPLE_LINES + 1]
    wrapping = _wrapping(sample)
    by_shape = wrapping is not None and _shape_marks_paragraphs(sample, wrapping)
    blocks = [[lines[0].text]]
    for before, line in neighbours:
        if not wrapping:
            is_new = line.blank_lines_before > 0 or not _runs_on(before, line)
        else:
            is_new = line.blank_lines_before > wrapping.spacing or (by_shape and _looks_new(before, line, wrapping))
        if is_new:
            blocks.append([])
        blocks[-1].append(line.text)
    return blocks


def _lines(text: str) -> list[Line]:
    lines, blank_lines = [], 0
    for raw in text.replace("\r\r\n", "\n").splitlines():
        if stripped := raw.strip():
            lines.append(Line(stripped, raw.index(stripped[0]), blank_lines))
        blank_lines = 0 if stripped else blank_lines + 1
    return lines


def _is_finished(line: Line) -> bool:
    return is_finished(plain(line.text[-8:]).rstrip("_*"))


def _runs_on(before: Line, line: Line) -> bool:
    return line.text[0].islower() and not _is_finished(before)


def _with_next_word(before: Line, line: Line) -> int:
    return before.indent + len(before.text) + 1 + len(line.text.partition(" ")[0])


def _wrapping(neighbours: list[tuple[Line, Line]]) -> Wrapping | None:
    """None if each line is a paragraph or a sentence."""
    running_on = [(before, line) for before, line in neighbours if _runs_on(before, line)]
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
    """Otherwise blank lines do, and an indent or a short line is only verse or a letter."""
    close = [(before, line) for before, line in neighbours if line.blank_lines_before <= wrapping.spacing]
    by_shape = sum(_is_finished(before) and _looks_new(before, line, wrapping) for before, line in close)
    return by_shape > len(neighbours) - len(close)


def _looks_new(before: Line, line: Line, wrapping: Wrapping) -> bool:
    """By its indent, as an announced speech, or because its first word would have fitted on the line before."""
    if line.text[0].islower():
        return False
    if line.indent != wrapping.margin or (before.text[-1] == ":" and line.text[0] in "\"'“‘"):
        return True
    if not _is_finished(before):
        # A line may stop short before a name, but hardly after a word such as "of".
        ends_as_a_title = not _LOWER_CASE_WORD.fullmatch(before.text.rpartition(" ")[2])
        return _with_next_word(before, line) < wrapping.width * (1 if ends_as_a_title else HEADING_LINE)
    is_heading = len(line.text) < HEADING_LINE * wrapping.width and not _is_finished(line)
    return is_heading or _with_next_word(before, line) < wrapping.width
