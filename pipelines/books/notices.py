"""Takes out Project Gutenberg's licence, and publishers' notices."""

import re
from collections import Counter

from pipelines.segmenting.documents import BREAK, Paragraphs
from pipelines.segmenting.splitters import load_splitter

_LICENCE_MARK = re.compile(
    r"^\W{0,9}(?:"
    r"(?P<start>(?:START OF (?:THE|THIS) PROJECT GUTENBERG|END\W{0,3}THE SMALL PRINT).*(?:\n.{1,70}\*\*\*)?)"
    r"|END OF (?:THE |THIS )?PROJECT GUTENBERG|THE FULL PROJECT GUTENBERG)",
    re.IGNORECASE | re.MULTILINE,
)
# Past so many characters, what lies beyond a mark is another book and no licence.
LONGEST_LICENCE = 50_000

_PHRASES = (
    "project gutenberg|smashwords|all rights reserved|isbn|http|www.|©|this ebook|this e-book|this etext|this e-text"
    "|is a work of fiction|no part of this book|no part of this publication|resemblance to actual"
    "|thank you for downloading|respecting the hard work|purchase an additional copy|purchase your own copy"
    "|author's imagination|used fictitiously"
).split("|")
_OPENINGS = ("copyright", "produced by", "published by", "first published", "printed in", "cover ", "transcriber's")
# A phrase within a word is no notice: "Awww." has no web address.
_PHRASE = re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, _PHRASES))})", re.IGNORECASE)
_OPENING = re.compile(
    r"(?i:copyright|first published|cover (?:art|design)|transcriber's note)|(?i:(?:produced|published) by|printed in)"
    r" (?:the )?[A-Z\d]"
)


def without_licence(text: str, dropped: Counter[str]) -> str:
    """What lies between Project Gutenberg's marks, if the text has them. It may be several books."""
    if "GUTENBERG" not in text and "Gutenberg" not in text and "SMALL PRINT" not in text:
        return text
    kept, position, has_ended = [], 0, False
    for mark in [*_LICENCE_MARK.finditer(text), None]:
        part = text[position : mark.start() if mark else None]
        is_header = mark is not None and bool(mark["start"])
        if (has_ended or is_header) and len(part) <= LONGEST_LICENCE:
            dropped["licence"] += sum(bool(line.strip()) for line in part.splitlines())
        else:
            kept.append(part)
        if mark:
            position, has_ended = mark.end(), not is_header
    return "\n\n\n#\n\n\n".join(kept)


def without_notices(paragraphs: Paragraphs, dropped: Counter[str]) -> Paragraphs:
    """A paragraph that is mostly notice goes whole. Any other loses only those sentences."""
    kept: Paragraphs = []
    for paragraph in paragraphs:
        lower = paragraph.lower()
        if not lower.startswith(_OPENINGS) and not any(map(lower.__contains__, _PHRASES)):
            kept.append(paragraph)
            continue
        sentences = load_splitter("fast")(paragraph)
        story = [BREAK if _PHRASE.search(sentence) or _OPENING.match(sentence) else sentence for sentence in sentences]
        if BREAK not in story:
            kept.append(paragraph)
        else:
            dropped["notice"] += 1
            kept += [BREAK] if story.count(BREAK) > len(story) / 2 else story
    return kept
