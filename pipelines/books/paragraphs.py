"""Splits a book's text into paragraphs, undoes tokenisation, and normalises emphasis, dashes and ellipses."""

import re

from common.text import normalize_text
from pipelines.books.hyphens import LineJoiner
from pipelines.books.layout import PAGE_BREAK, blocks_of
from pipelines.reading.encoding import fix_encoding
from pipelines.segmenting.documents import without_note_marks
from pipelines.segmenting.tokenised import is_tokenised, untokenise, without_joiners

# Matches an *insert*: an editor's addition in brackets, such as "[Illustration: A map]", "[Pg 12]" or "[3]".
_INSERT = re.compile(
    r"\[(?:Illustration|Footnote|Sidenote|Transcriber|Picture|Pg |\d{1,3}\])(?:(?<=\])|[^\[\]]*+\])", re.I
)
_MARKDOWN_LINK = re.compile(r"!\[[^\[\]]*+\]\([^()]*+\)|\[([^\[\]]*+)\]\([^()]*+\)")
_MARKDOWN_NOTE = re.compile(r"^\[\^[\w-]++\]:.*+(?>\n[ \t]++\S.*+)*+|\[\^[\w-]++\]", re.MULTILINE)
_MARKDOWN_QUOTATION = re.compile(r"^(?>> ?)++", re.MULTILINE)
# The capture group keeps names such as `my_file.txt`, whose underscores do not mark emphasis.
_EMPHASIS = re.compile(r"\b([^\W\d_]++_[^\W_]++\b|[^\W_]++_\w++\.\w)|\\(?=[^\w\s])|[_*]++")
_HYPHENS_AS_DASH = re.compile(r"---*+")
_DASH = re.compile(r" ?(?:—++| – ) ?")
_ELLIPSIS = re.compile(r" ?\.(?> ?\.){2,}+")
# Quick tests for the two patterns above. `re` is several times faster if a pattern starts with a fixed character.
_UNTIDY_DASH = re.compile(r"—(?:[ —]|(?<= —))")
_TWO_PERIODS = re.compile(r"\. ?\.")


def paragraphs_of(text: str) -> list[str]:
    if is_tokenised(text):
        return [normalise(line) for line in untokenise(text).splitlines() if line.strip()]
    joiner = LineJoiner(text)
    return [normalise(joiner.join(block)) for block in blocks_of(_without_inserts(text))]


def _without_inserts(text: str) -> str:
    if "^" in text:
        text = _MARKDOWN_NOTE.sub("", text)
    if ">" in text:
        text = _MARKDOWN_QUOTATION.sub("", text)
    return _INSERT.sub(_insert_replacement, text)


def _insert_replacement(insert: re.Match[str]) -> str:
    """Returns a page break for an insert that is on its own lines, and "" for one inside a line of text.

    An "[Illustration]" on its own line is treated as a page break, because both can fall in mid-sentence.
    """
    neighbours = insert.string[insert.start() - 1 : insert.start()] + insert.string[insert.end() : insert.end() + 1]
    return "" if neighbours.strip("\r\n") else PAGE_BREAK


def normalise(paragraph: str) -> str:
    text = normalize_text(fix_encoding(paragraph))
    if "@" in text:
        text = without_joiners(text)
    if "](" in text:
        text = "".join(filter(None, _MARKDOWN_LINK.split(text)))
    if "_" in text or "*" in text or "\\" in text:
        text = normalize_text(_EMPHASIS.sub(r"\1", text)) or "*"
    if "-" in text:
        text = _HYPHENS_AS_DASH.sub("—", text)
    if "–" in text or ("—" in text and _UNTIDY_DASH.search(text)):
        text = _DASH.sub(_normalised_dash, text)
    text = without_note_marks(text)
    if _TWO_PERIODS.search(text):
        text = _ELLIPSIS.sub("...", text).strip()
    return text


def _normalised_dash(match: re.Match[str]) -> str:
    """Returns an em dash without surrounding spaces, but keeps the space before an opening quotation mark."""
    following = match.string[match.end() : match.end() + 2]
    if match[0][-1] == " " and re.match(r"[\"']\w", following):
        return "— "
    return "—"
