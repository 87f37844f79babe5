"""How a book's lines make paragraphs: whether they are wrapped, and what then marks a new paragraph."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from pipelines.books.lines import Line, lines_of
from pipelines.books.pages import without_page_furniture

SAMPLE_LINES = 2000
# A line with no last stop that fills less of the width than this is a heading.
HEADING_LINE = 0.7
_LOWER_CASE_WORD = re.compile(r"[a-z]+")


class Wrapping(NamedTuple):
    # The blank lines within a paragraph: 1 in a double-spaced book.
    spacing: int
    # Nearly every line that runs on would be at least this long with the next word.
    width: int
    # The indent of a paragraph's later lines.
    margin: int


def blocks_of(text: str) -> list[list[str]]:
    """Each paragraph's lines."""
    lines = without_page_furniture(lines_of(text))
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
    """None if each line is a paragraph or a sentence."""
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
    """Otherwise blank lines do, and an indent or a short line is only verse or a letter."""
    close = [(before, line) for before, line in neighbours if line.blank_lines_before <= wrapping.spacing]
    by_shape = sum(before.is_finished and _looks_new(before, line, wrapping) for before, line in close)
    return by_shape > len(neighbours) - len(close)


def _looks_new(before: Line, line: Line, wrapping: Wrapping) -> bool:
    """By its indent, as an announced speech, or because its first word would have fitted on the line before."""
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
