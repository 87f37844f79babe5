"""A book's text to paragraphs: wraps joined, and one spelling for emphasis, dashes and pauses."""

import re

from common.text import plain
from pipelines.books.hyphens import LineJoiner
from pipelines.books.layout import blocks_of
from pipelines.books.treebank import is_tokenised, untokenise
from pipelines.reading.mojibake import mend
from pipelines.segmenting.note_marks import without_note_marks

_INSERT = re.compile(
    r"\[(?:Illustration|Footnote|Sidenote|Transcriber|Picture|Pg |\d{1,3}\])(?:(?<=\])|[^\[\]]*+\])", re.I
)
_MARKDOWN_LINK = re.compile(r"!\[[^\[\]]*+\]\([^()]*+\)|\[([^\[\]]*+)\]\([^()]*+\)")
_EMPHASIS = re.compile(r"\\(?=[^\w\s])|[_*]++")
_DASH = re.compile(r" ?(?:--++|—++| – ) ?")
_PAUSE = re.compile(r" ?\.(?: ?\.){2,}+")


def paragraphs_of(text: str) -> list[str]:
    if is_tokenised(text):
        return [tidy(line) for line in untokenise(text).splitlines() if line.strip()]
    joiner = LineJoiner(text)
    return [tidy(joiner.join(block)) for block in blocks_of(_INSERT.sub("", text))]


def tidy(paragraph: str) -> str:
    text = plain(mend(paragraph))
    if "](" in text:
        text = "".join(filter(None, _MARKDOWN_LINK.split(text)))
    if "_" in text or "*" in text or "\\" in text:
        text = plain(_EMPHASIS.sub("", text)) or "*"
    if "--" in text or "—" in text or "–" in text:
        text = _DASH.sub(_dash, text)
    text = without_note_marks(text)
    return _PAUSE.sub("...", text).strip() if ". ." in text or ".." in text else text.removeprefix("> ")


def _dash(match: re.Match[str]) -> str:
    """No spaces round a dash, unless it breaks off a speech and another one opens."""
    return "— " if match[0][-1] == " " and re.match(r"[\"']\w", match.string[match.end() : match.end() + 2]) else "—"
