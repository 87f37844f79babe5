"""Tells a book's story from its licence, front matter and headings."""

import re
from collections import Counter

from pipelines.segmenting.documents import BREAK, Paragraphs, is_finished

_START = re.compile(
    r"^\W{0,9}(?:START OF (?:THE|THIS) PROJECT GUTENBERG|END\W{0,3}THE SMALL PRINT).*(?:\n.{1,70}\*\*\*)?",
    re.I | re.M,
)
_END = re.compile(r"^\W{0,9}END OF (?:THE |THIS )?PROJECT GUTENBERG|^\W{0,9}THE FULL PROJECT GUTENBERG", re.I | re.M)
_NOTICE_PHRASES = (
    "project gutenberg|smashwords|all rights reserved|isbn|http|www.|©|this ebook|this e-book|this etext|this e-text"
    "|is a work of fiction|no part of this book|no part of this publication|resemblance to actual"
    "|thank you for downloading|respecting the hard work"
).split("|")
_NOTICE_STARTS = tuple(
    "copyright|produced by|published by|first published|printed in|cover art|cover design|transcriber's note".split("|")
)
_NUMBER = r"(?:\d+|[ivxlc]+|(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty)(?:-\w+)?)"
_HEADING = re.compile(
    rf"#|(?:chapter|book|part|volume|section|act) (?:the \w+|{_NUMBER}) ?(?:$|[.:—-])"
    r"|(?:prologue|epilogue|the end)\W*$|\d{{1,3}}\.?$",
    re.IGNORECASE,
)
_NUMERAL = re.compile(r"[IVXLC]{1,7}\.?$|[IVXLC]{2,7}\. [A-Z]")
_OPENING = re.compile(
    r"[# ]*(?:(?:chapter|book|part) (?:1|i|one|the first)\b|prologue\W*$|(?:1|i|one)\.?$)", re.IGNORECASE
)
_BACK_MATTER = re.compile(
    r"[# ]*(?:about the author|acknowledge?ments|(?:also|other (?:books|titles)) by\b.*)\W*$", re.I
)
HEADING_CHARACTERS = 120
# Front and back matter are looked for this far from a book's ends, as a share or in characters.
MATTER_SHARE, MATTER_CHARACTERS = 0.05, 3000


def without_licence(text: str, dropped: Counter[str]) -> str:
    """What lies between Project Gutenberg's marks, if the text has them."""
    start = match.end() if (match := _START.search(text, 0, 50_000)) else 0
    end = match.start() if (match := _END.search(text, max(start, len(text) - 100_000))) else len(text)
    dropped["licence"] += sum(bool(line.strip()) for line in (text[:start] + text[end:]).splitlines())
    return text[start:end]


def story_of(paragraphs: Paragraphs, dropped: Counter[str]) -> Paragraphs:
    """A whole book's paragraphs, from its first chapter to its last."""
    reach = max(MATTER_CHARACTERS, MATTER_SHARE * sum(map(len, paragraphs)))
    start = next((i for i in range(_within(paragraphs, reach)) if _opens_story(paragraphs[i : i + 4])), 0)
    tail = range(
        max(len(paragraphs) - _within(paragraphs[::-1], reach), len(paragraphs) // 2 + 1, start),
        len(paragraphs),
    )
    end = next((i for i in tail if _BACK_MATTER.match(paragraphs[i][:HEADING_CHARACTERS])), len(paragraphs))
    dropped["front or back matter"] += start + len(paragraphs) - end
    return without_headings(paragraphs[start:end], dropped)


def without_headings(paragraphs: Paragraphs, dropped: Counter[str]) -> Paragraphs:
    reasons = list(map(_why_not_prose, paragraphs))
    dropped.update(filter(None, reasons))
    return [BREAK if reason else paragraph for paragraph, reason in zip(paragraphs, reasons, strict=True)]


def _within(paragraphs: Paragraphs, characters: float) -> int:
    for count, paragraph in enumerate(paragraphs):
        if (characters := characters - len(paragraph)) < 0:
            return count
    return len(paragraphs)


def _opens_story(paragraphs: Paragraphs) -> bool:
    """A first chapter's heading with prose after it, unlike its twin in the table of contents."""
    heading, *following = paragraphs
    is_first = len(heading) < HEADING_CHARACTERS and _OPENING.match(heading) and _why_not_prose(heading)
    return bool(is_first) and not all(map(_why_not_prose, following))


def _why_not_prose(paragraph: str) -> str | None:
    lower = paragraph.lower()
    if lower.startswith(_NOTICE_STARTS) or any(map(lower.__contains__, _NOTICE_PHRASES)):
        return "notice"
    if lower == paragraph.upper():  # No letters: a row of stars, a page number.
        return "heading"
    if paragraph[0] in "\"'":
        return None
    short = len(paragraph) < HEADING_CHARACTERS
    if paragraph.isupper() or (short and (_HEADING.match(paragraph) or _NUMERAL.match(paragraph))):
        return "heading"
    if is_finished(paragraph) or paragraph[-1] in ",;\"'":
        return None
    return "heading" if short or ". " not in paragraph or paragraph[-1].isdigit() else None
