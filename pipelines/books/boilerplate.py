"""Removes non-story text from a book: front and back matter, headings, licences and publishers' notices.

Removed text is replaced by `BREAK`, an empty paragraph, so that the text on either side is not treated as consecutive.
"""

import re
from itertools import takewhile

from pipelines.books.contents import ContentsFinder
from pipelines.funnel import Drops
from pipelines.segmenting.documents import BREAK, Paragraphs, is_finished
from pipelines.segmenting.splitters import load_splitter

_NUMBER = r"(?:\d+|[ivxlc]+|(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty)(?:-\w+)?)"
_HEADING = re.compile(
    rf"#|(?:chapter|book|part|volume|section|act) (?:the \w+|{_NUMBER}) ?(?:$|[.:—-])"
    r"|(?:prologue|epilogue|the end|(?:table of |list of )?(?:contents|illustrations))\W*$|\d{1,3}\.?$",
    re.IGNORECASE,
)
_ROMAN_NUMERAL_HEADING = re.compile(r"[IVXLC]{1,7}\.?$|[IVXLC]{2,7}\. [A-Z]")
_FIRST_CHAPTER_HEADING = re.compile(
    r"[# ]*(?:(?:chapter|book|part) (?:1|i|one|the first)\b|prologue\W*$|(?:1|i|one)\.?$)", re.IGNORECASE
)
_BACK_MATTER = re.compile(
    r"[# ]*(?:about the author|acknowledge?ments|(?:also|other (?:books|titles)) by\b.*)\W*$", re.I
)
_FRONT_MATTER = re.compile(
    r"\b(?:prefa|foreword|introduct|notes?\b|contents|dedicat|acknowledg|reader|advertis|praise|about\b|synopsis)", re.I
)
# Matches a paragraph of truncated prose, such as "She left. Then he went to". Unlike a title, such a paragraph contains
# the end of a sentence, and its last word is in lower case.
_TRUNCATED_PROSE = re.compile(r"\b[a-z]{3,}+[.!?][\"']? .* [a-z]+$")
HEADING_CHARACTERS = 120
# Untitled prose before chapter 1 is kept as a prologue if it has at least this many characters. Shorter prose is
# treated as a dedication or a motto.
OPENING_CHARACTERS = 400
# Only the two ends of a book are searched for front and back matter. Each margin is this share of the book, or this
# many characters if that is more.
MARGIN_SHARE = 0.05
MARGIN_CHARACTERS = 3000
# A first chapter's heading must be followed by prose within this many paragraphs, counting the heading.
_OPENING_PARAGRAPHS = 4

_LICENCE_MARK = re.compile(
    r"\n\W{0,9}+(?:"
    r"(?P<start>(?:START OF (?:THE|THIS) PROJECT GUTENBERG|END\W{0,3}THE SMALL PRINT).*(?:\n.{1,70}\*\*\*)?)"
    r"|END OF (?:THE |THIS )?PROJECT GUTENBERG|THE FULL PROJECT GUTENBERG)",
    re.IGNORECASE,
)
# Text outside Project Gutenberg's markers is dropped as a licence, unless it has more than this many characters. Longer
# text is kept as a book.
LONGEST_LICENCE = 50_000
# A long title continues on indented lines.
_TITLE_LINE = re.compile(r"^Title: *(\S.*(?:\n +\S.*)*)", re.MULTILINE)
HEADER_CHARACTERS = 3000

_NOTICE_PHRASES = (
    "project gutenberg|smashwords|all rights reserved|isbn|http|www.|©|this ebook|this e-book|this etext|this e-text"
    "|is a work of fiction|no part of this book|no part of this publication|resemblance to actual"
    "|thank you for downloading|respecting the hard work|purchase an additional copy|purchase your own copy"
    "|author's imagination|used fictitiously"
).split("|")
_NOTICE_PREFIXES = (
    "copyright",
    "produced by",
    "published by",
    "first published",
    "printed in",
    "cover ",
    "transcriber's",
)
# A phrase must start at a word boundary, so that "Awww." is not mistaken for a web address.
_NOTICE_PHRASE = re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, _NOTICE_PHRASES))})", re.IGNORECASE)
_NOTICE_START = re.compile(
    r"(?i:copyright|first published|cover (?:art|design)|transcriber's note)|(?i:(?:produced|published) by|printed in)"
    r" (?:the )?[A-Z\d]"
)


def story_of(paragraphs: Paragraphs, dropped: Drops) -> Paragraphs:
    """Returns a whole book's paragraphs from its first chapter to its last."""
    margin = max(MARGIN_CHARACTERS, MARGIN_SHARE * sum(map(len, paragraphs)))
    front_paragraphs = _count_leading_paragraphs(paragraphs, margin)
    paragraphs = without_contents(paragraphs, dropped, front_paragraphs + 1)
    start = next(
        (i for i in range(front_paragraphs) if _starts_first_chapter(paragraphs[i : i + _OPENING_PARAGRAPHS])), 0
    )
    start -= _count_prologue_paragraphs(paragraphs[:start])
    back_paragraphs = _count_leading_paragraphs(paragraphs[::-1], margin)
    after_middle = len(paragraphs) // 2 + 1
    tail = range(max(len(paragraphs) - back_paragraphs, after_middle, start), len(paragraphs))
    end = next((i for i in tail if _BACK_MATTER.match(paragraphs[i][:HEADING_CHARACTERS])), len(paragraphs))
    dropped.add("front or back matter", *filter(None, paragraphs[:start] + paragraphs[end:]))
    return without_headings(paragraphs[start:end], dropped)


def without_contents(paragraphs: Paragraphs, dropped: Drops, front_paragraphs: int = 0) -> Paragraphs:
    """Replaces each table-of-contents entry that could be mistaken for prose with a `BREAK`."""
    kept = list(paragraphs)
    for index in ContentsFinder(paragraphs, _is_heading).entries(front_paragraphs):
        if not _is_heading(paragraphs[index]):  # Keep headings for now, since they show where the story starts.
            kept[index] = BREAK
            dropped.add("table of contents", paragraphs[index])
    return kept


def without_headings(paragraphs: Paragraphs, dropped: Drops) -> Paragraphs:
    """Replaces each heading and publisher's notice with a `BREAK`."""
    paragraphs = without_notices(paragraphs, dropped)
    kept = [BREAK if _is_heading(paragraph) else paragraph for paragraph in paragraphs]
    dropped.add("heading", *(old for old, new in zip(paragraphs, kept, strict=True) if old and not new))
    return kept


def _count_leading_paragraphs(paragraphs: Paragraphs, characters: float) -> int:
    """Returns how many leading paragraphs fit within the given number of characters."""
    for count, paragraph in enumerate(paragraphs):
        characters -= len(paragraph)
        if characters < 0:
            return count
    return len(paragraphs)


def _starts_first_chapter(paragraphs: Paragraphs) -> bool:
    """Returns whether the paragraphs start with a heading such as "Chapter 1", and include some prose after it."""
    heading, *following = paragraphs
    is_chapter_one = (
        len(heading) < HEADING_CHARACTERS and _FIRST_CHAPTER_HEADING.match(heading) and _is_heading(heading)
    )
    # Require prose, because in a table of contents only more headings follow.
    return bool(is_chapter_one) and any(without_headings(following, Drops()))


def _count_prologue_paragraphs(front: Paragraphs) -> int:
    """Returns how many paragraphs directly before chapter 1 form an untitled prologue."""
    prose = list(takewhile(lambda paragraph: is_finished(paragraph) and not _is_heading(paragraph), reversed(front)))
    titles = [paragraph for paragraph in front if len(paragraph) < HEADING_CHARACTERS // 2]
    is_long = sum(map(len, without_notices(prose, Drops()))) >= OPENING_CHARACTERS
    return len(prose) if is_long and not any(map(_FRONT_MATTER.search, titles)) else 0


def _is_heading(paragraph: str) -> bool:
    # A paragraph with no letters, such as a row of stars or a page number, counts as a heading.
    if not paragraph[:2].istitle() and paragraph.lower() == paragraph.upper():
        return True
    if paragraph[0] in "\"'":
        return False
    short = len(paragraph) < HEADING_CHARACTERS
    if paragraph.isupper() or (short and (_HEADING.match(paragraph) or _ROMAN_NUMERAL_HEADING.match(paragraph))):
        return True
    if is_finished(paragraph) or paragraph[-1] in ",;\"'":
        return False
    if short:
        return not _TRUNCATED_PROSE.search(paragraph)
    return ". " not in paragraph or paragraph[-1].isdigit()


def gutenberg_title(text: str) -> str | None:
    """Returns the title in a Project Gutenberg header, or None if the text has no such header."""
    header = text[:HEADER_CHARACTERS]
    title = _TITLE_LINE.search(header) if "gutenberg" in header.lower() else None
    return " ".join(title[1].split()) if title else None


def without_licence(text: str, dropped: Drops) -> str:
    """Removes Project Gutenberg's header and licence, if the text has them. The text may hold several books."""
    if "GUTENBERG" not in text and "Gutenberg" not in text and "SMALL PRINT" not in text:
        return text
    kept = []
    position = 0
    follows_end_mark = False
    # The pattern starts with "\n", which is much faster to find than `^`. Prepending "\n" lets the first line match,
    # and shifts offsets by one, so that `mark.start()` is where the marker's line starts in `text`.
    for mark in [*_LICENCE_MARK.finditer(f"\n{text}"), None]:
        part = text[position : mark.start() if mark else None]
        is_header = mark is not None and bool(mark["start"])
        if (follows_end_mark or is_header) and len(part) <= LONGEST_LICENCE:
            dropped.add("licence", *filter(None, map(str.strip, part.splitlines())))
        else:
            kept.append(part)
        if mark:
            position = mark.end() - 1
            follows_end_mark = not is_header
    return "\n\n\n#\n\n\n".join(kept)


def without_notices(paragraphs: Paragraphs, dropped: Drops) -> Paragraphs:
    """Drops notices, such as "All rights reserved", and any paragraph in which most sentences are notices."""
    kept: Paragraphs = []
    in_lower_case = list(map(str.lower, paragraphs))
    # First find which phrases occur anywhere in the book. Most books have none, and one search of the whole book is
    # much faster than a search of each paragraph.
    phrases = list(filter("\n".join(in_lower_case).__contains__, _NOTICE_PHRASES))
    for paragraph, lower in zip(paragraphs, in_lower_case, strict=True):
        if not lower.startswith(_NOTICE_PREFIXES) and not any(map(lower.__contains__, phrases)):
            kept.append(paragraph)
            continue
        sentences = load_splitter("fast")(paragraph)
        story = [
            BREAK if _NOTICE_PHRASE.search(sentence) or _NOTICE_START.match(sentence) else sentence
            for sentence in sentences
        ]
        if BREAK not in story:
            kept.append(paragraph)
        elif story.count(BREAK) > len(story) / 2:
            dropped.add("notice", paragraph)
            kept.append(BREAK)
        else:
            dropped.add("notice", " ".join(sentence for sentence in sentences if sentence not in story))
            kept += story
    return kept
