"""Reads articles that are already plain text: WikiExtractor's output and the Wikipedia datasets on Hugging Face."""

import html
import re
from collections.abc import Iterator
from itertools import takewhile

from common.text import normalize_text
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.corpus_tables import CorpusTable
from pipelines.reading.streams import records
from pipelines.segmenting.documents import BREAK, Document, Paragraphs, is_finished
from pipelines.segmenting.markers import HOLE
from pipelines.segmenting.tokenised import is_tokenised, untokenise, without_joiners
from pipelines.wikipedia.wikitext import APPENDICES

# Matches the two spaces or the numbered placeholder that an extractor leaves where it removed a template or a formula.
# Each match is replaced by `HOLE`, the marker for missing words.
_GAP = re.compile(r"(?<=[\w,])  (?=\w)|\b(?:formula|codice)_\d+")
_TAG = re.compile(r"</?[a-z]+\b[^<>]{0,200}>")
_TITLE = re.compile(r' title="([^"]*)"')
HEADING_WORDS = 5


def read_documents(member: Member, funnel: Funnel) -> Iterator[Document]:
    for record in records(member.stream, b"<doc ", b"</doc>", funnel.dropped["documents"], member.allow_truncated):
        opening, *lines = member.decoder.decode_leniently(record).removesuffix("</doc>").splitlines()
        title = _TITLE.search(opening)
        yield Document(_paragraphs(lines[1:], funnel), html.unescape(title[1]) if title else None)


def read_table(table: CorpusTable, rows_are: str, funnel: Funnel) -> Iterator[Document]:
    """Yields each row as an article. `rows_are` is ignored."""
    is_tokenised_table = is_tokenised("\n".join(row.text for row in table.sample))
    for row in takewhile(lambda row: row.owned, table.rows):
        lines = [line for line in row.text.splitlines() if line != row.names.get("title")]
        if is_tokenised_table:
            lines = [without_joiners(untokenise(line)).strip() for line in lines]
        yield Document(_paragraphs(lines, funnel), row.name)


def _paragraphs(lines: list[str], funnel: Funnel) -> Paragraphs:
    paragraphs = []
    in_appendix = False
    for raw in lines:
        line = normalize_text(_GAP.sub(f" {HOLE} ", _TAG.sub("", html.unescape(raw))))
        if not line:
            continue
        if _is_heading(line):
            in_appendix = in_appendix or line.rstrip(".").lower() in APPENDICES
            reason = "heading or list"
        elif in_appendix:
            reason = "appendix"
        else:
            reason = "heading or list" if raw[0] in " *•" else ""
        if reason:
            funnel.dropped["lines"].add(reason, line)
        paragraphs.append(BREAK if reason else line)
    return paragraphs


def _is_heading(line: str) -> bool:
    """Returns whether the line is a heading. A heading may end with a period, because WikiExtractor adds one."""
    if not is_finished(line):
        return ". " not in line
    # A line with final punctuation is a heading if it has at most `HEADING_WORDS` words and no verb.
    return line.count(" ") < HEADING_WORDS and not re.search(r"\. | (?:is|was|are|were|has|had|\w+ed)\b", line)
