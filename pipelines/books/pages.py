"""Takes out the page numbers and running heads of a book that was copied from print."""

import re
from collections import Counter, defaultdict

from pipelines.books.lines import Line

LONGEST_HEAD = 80
# A line is a page's furniture only if it recurs so often.
FEWEST_PAGES = 3
# Pages often turn in mid-sentence. Numbered sections never begin there.
MID_SENTENCE_SHARE = 1 / 5
_NUMBERED = re.compile(r"\W*+(?:(?i:page|pg|p)\.? )?\d{1,4}\b.*|[A-Z].*\s\d{1,4}")
_NUMBER = re.compile(r"\s*+\d++\s*+")


def without_page_furniture(lines: list[Line]) -> list[Line]:
    numbers = [index for series in _numbered_series(lines) if _counts_pages(lines, series) for index in series]
    furniture = {*numbers, *_running_heads(lines, numbers)}
    if not furniture:
        return lines
    return [
        line._replace(opens_page=True) if index - 1 in furniture else line
        for index, line in enumerate(lines)
        if index not in furniture
    ]


def _numbered_series(lines: list[Line]) -> list[list[int]]:
    """The places of short lines that differ only in their number."""
    series = defaultdict(list)
    for index, line in enumerate(lines):
        if len(line.text) <= LONGEST_HEAD and _NUMBERED.fullmatch(line.text) and not line.is_finished:
            series[_NUMBER.sub("0", line.text)].append(index)
    return [places for places in series.values() if len({lines[index].text for index in places}) >= FEWEST_PAGES]


def _counts_pages(lines: list[Line], series: list[int]) -> bool:
    heads = _recurring(lines, [index + 1 for index in series])
    following = [index + 2 if index + 1 in heads else index + 1 for index in series]
    mid_sentence = sum(lines[index].text[0].islower() for index in following if index < len(lines))
    return mid_sentence > MID_SENTENCE_SHARE * len(series)


def _running_heads(lines: list[Line], numbers: list[int]) -> set[int]:
    tops = [index for index, line in enumerate(lines) if line.opens_page]
    return _recurring(lines, [*tops, *(index + step for index in numbers for step in (-1, 1))])


def _recurring(lines: list[Line], places: list[int]) -> set[int]:
    """Of these places, those of a title that stands in several of them."""
    titles = {index: lines[index].text for index in places if 0 <= index < len(lines) and _may_be_title(lines[index])}
    counts = Counter(titles.values())
    return {index for index, title in titles.items() if counts[title] >= FEWEST_PAGES}


def _may_be_title(line: Line) -> bool:
    return len(line.text) <= LONGEST_HEAD and line.text[0].isupper() and line.text[-1].isalnum()
