"""Books from each kind of file that they come in."""

import zlib
from collections.abc import Iterable, Iterator

from pipelines.books.epub import epub_text
from pipelines.books.html import html_text
from pipelines.books.matter import story_of, without_headings
from pipelines.books.notices import without_licence
from pipelines.books.paragraphs import paragraphs_of
from pipelines.books.treebank import is_tokenised
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.encoding import decode, decode_leniently
from pipelines.reading.limits import MAX_BOOK_BYTES
from pipelines.reading.streams import lines
from pipelines.segmenting.documents import Document, Paragraphs

MEAN_PSEUDO_LINES, MAX_PSEUDO_LINES = 256, 20_000
# A line of more characters is a document, whatever its neighbours are.
DOCUMENT_LINE = 2000


def read_text(member: Member, funnel: Funnel) -> Iterator[Document]:
    stream = member.stream
    unbounded = not stream.first or is_tokenised(member.head.decode(errors="replace"))
    if not unbounded and (data := stream.whole(MAX_BOOK_BYTES)) is not None:
        yield from _if_readable(decode(data), funnel, "not text")
    else:
        found = lines(stream, funnel.dropped["lines"])
        # One line is too little to tell an encoding by, so lines stay bytes, as Latin-1, until they are a document.
        as_latin_1 = ((owned, line.decode("latin-1")) for owned, line in found)
        for text in pseudo_documents(as_latin_1, stream.first):
            yield excerpt(decode_leniently(text.encode("latin-1")), funnel)


def read_epub(member: Member, funnel: Funnel) -> Iterator[Document]:
    assert member.file
    yield from _if_readable(epub_text(member.stream.name, member.file, funnel), funnel, "too large")


def read_html(member: Member, funnel: Funnel) -> Iterator[Document]:
    data = member.stream.whole(MAX_BOOK_BYTES)
    yield from _if_readable(html_text(data) if data else None, funnel, "too large")


def read_binary(member: Member, funnel: Funnel) -> Iterator[Document]:
    return _if_readable(None, funnel, "not text")


def _if_readable(text: str | None, funnel: Funnel, why_not: str) -> Iterator[Document]:
    if text is None:
        funnel.dropped["documents"][why_not] += 1
    else:
        paragraphs = read_paragraphs(text, funnel)
        yield Document(story_of(paragraphs, funnel.dropped["paragraphs"]))


def read_paragraphs(text: str, funnel: Funnel) -> Paragraphs:
    """They count towards what the file holds, against which its sentences are measured."""
    paragraphs = paragraphs_of(without_licence(text, funnel.dropped["lines"]))
    funnel.characters_read += sum(map(len, paragraphs))
    return paragraphs


def excerpt(text: str, funnel: Funnel, name: str | None = None) -> Document:
    """Lines from anywhere in a book, and so with no front or back matter to look for."""
    return Document(without_headings(read_paragraphs(text, funnel), funnel.dropped["paragraphs"]), name)


def pseudo_documents(texts: Iterable[tuple[bool, str]], is_first_slice: bool) -> Iterator[str]:
    """Cuts after lines chosen by their content. A slice reads the documents that follow the cuts it owns."""
    document: list[str] = []
    reading = is_first_slice
    for owned, line in texts:
        cut = _is_cut(line)
        if reading:
            document.append(line)
        if document and (cut or len(document) == MAX_PSEUDO_LINES):
            yield "\n".join(document)
            document = []
        if not owned and (cut or not reading):
            return
        reading = reading or cut
    if document:
        yield "\n".join(document)


def _is_cut(line: str) -> bool:
    line = line.strip()
    if len(line) > DOCUMENT_LINE:
        return True
    # Short lines recur ("yes ."), and a line without a stop may be wrapped in mid-sentence.
    if len(line) < 40 or line[-1] != ".":
        return False
    return zlib.crc32(line.encode(errors="replace")) % MEAN_PSEUDO_LINES == 0
