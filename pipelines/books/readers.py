"""Books from each layout that they come in."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import itemgetter

from pipelines.books.epub import epub_text, html_text
from pipelines.books.matter import story_of, without_headings, without_licence
from pipelines.books.paragraphs import paragraphs_of
from pipelines.books.treebank import is_tokenised
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.encoding import decode
from pipelines.reading.limits import MAX_BOOK_BYTES
from pipelines.reading.rows import columns, rows
from pipelines.reading.streams import lines
from pipelines.segmenting.documents import Paragraphs

MEAN_PSEUDO_LINES, MAX_PSEUDO_LINES = 256, 20_000
# In characters, for a row of a table with no titles to be a document and not a sentence.
DOCUMENT_ROW = 2000


def read_text(member: Member, funnel: Funnel) -> Iterator[Paragraphs]:
    stream = member.stream
    unbounded = not stream.first or is_tokenised(member.head.decode(errors="replace"))
    if not unbounded and (data := stream.whole(MAX_BOOK_BYTES)) is not None:
        yield from _book(decode(data), funnel, "not text")
    else:
        found = lines(stream, funnel.dropped["lines"])
        decoded = ((owned, line.decode("utf-8", "replace")) for owned, line in found)
        yield from _pseudo_documents(decoded, stream.first, funnel)


def read_rows(member: Member, funnel: Funnel) -> Iterator[Paragraphs]:
    titled = "title" in columns(member)
    texts = ((owned, row["text"]) for owned, row in rows(member, funnel.dropped["documents"]))
    if titled:
        for _, text in takewhile(itemgetter(0), texts):
            yield from _book(text, funnel)
    else:
        yield from _pseudo_documents(texts, member.stream.first, funnel)


def read_epub(member: Member, funnel: Funnel) -> Iterator[Paragraphs]:
    assert member.file
    return _book(epub_text(member.stream.name, member.file), funnel)


def read_html(member: Member, funnel: Funnel) -> Iterator[Paragraphs]:
    data = member.stream.whole(MAX_BOOK_BYTES)
    return _book(html_text(data) if data else None, funnel)


def read_binary(member: Member, funnel: Funnel) -> Iterator[Paragraphs]:
    return _book(None, funnel, "not text")


def _book(text: str | None, funnel: Funnel, why_missing: str = "too large") -> Iterator[Paragraphs]:
    if text is None:
        funnel.dropped["documents"][why_missing] += 1
    else:
        paragraphs = paragraphs_of(without_licence(text, funnel.dropped["lines"]))
        yield story_of(paragraphs, funnel.dropped["paragraphs"])


def _pseudo_documents(texts: Iterable[tuple[bool, str]], first: bool, funnel: Funnel) -> Iterator[Paragraphs]:
    """Cuts after lines chosen by their content. A slice reads the documents that follow the cuts it owns."""
    document: list[str] = []
    reading = first
    for owned, line in texts:
        cut = _is_cut(line)
        if reading:
            document.append(line)
        if document and (cut or len(document) == MAX_PSEUDO_LINES):
            yield _excerpt(document, funnel)
            document = []
        if not owned and (cut or not reading):
            return
        reading |= cut
    if document:
        yield _excerpt(document, funnel)


def _excerpt(texts: list[str], funnel: Funnel) -> Paragraphs:
    return without_headings(paragraphs_of("\n".join(texts)), funnel.dropped["paragraphs"])


def _is_cut(line: str) -> bool:
    # Short lines recur ("yes ."), and a line without a stop may be wrapped in mid-sentence.
    line = line.strip()
    if len(line) < 40 or line[-1] != ".":
        return len(line) > DOCUMENT_ROW
    return len(line) > DOCUMENT_ROW or zlib.crc32(line.encode(errors="replace")) % MEAN_PSEUDO_LINES == 0
