"""Reads books in each file format: text, EPUB, HTML, and tables of documents or of sentences.

Workers read a large file in *slices* (byte ranges). A slice *owns* the lines or rows that start within its range.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, pairwise, takewhile

from pipelines.books.boilerplate import gutenberg_title, story_of, without_contents, without_headings, without_licence
from pipelines.books.epub import epub_text
from pipelines.books.html import html_text, story_text
from pipelines.books.layout import lines_of
from pipelines.books.paragraphs import paragraphs_of
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.corpus_tables import CorpusRow, CorpusTable
from pipelines.reading.limits import MAX_BOOK_BYTES
from pipelines.reading.streams import lines
from pipelines.segmenting.documents import BREAK, Document, Paragraphs
from pipelines.segmenting.numbered_sentences import numbered_documents
from pipelines.segmenting.tokenised import HEADING, is_tokenised

# A corpus with no book boundaries is cut into pseudo-documents. Cuts fall after lines that end with a period: on
# average, after one such line in this many.
MEAN_PSEUDO_LINES = 256
MAX_PSEUDO_LINES = 20_000
# A line is chosen for a cut only if it has at least this many characters. Cuts depend on a hash of the line, so a
# short, frequent line such as "yes ." could cause a cut at every occurrence.
MIN_CUT_LINE = 40
# A line with more characters than this always ends a pseudo-document.
DOCUMENT_LINE = 2000

# Matches a sentence boundary within a table's row. Four letters must precede the period, which excludes titles such as
# "Mrs.". A quotation followed by a dialogue tag ("he said") does not match either.
_SENTENCE_BOUNDARY = re.compile(r"""\w{4} ?[.!?](?:\s+\w|["')”’]?\s+["(“‘]?[A-Z])|\S\s*\n\s*\S""")
# Rows are read as documents if more than this fraction of them contain several sentences. A table of single
# sentences also has such rows, where its sentence splitter missed a boundary, but far fewer.
SEVERAL_SENTENCES_SHARE = 1 / 3
# A table's rows are read as lines of wrapped text only if no row has more characters than this.
WIDEST_LINE = 135
# A row counts as a full line if it is longer than this fraction of the longest row.
FULL_LINE_SHARE = 0.8
_HTML = re.compile(r"<(?:br|p)\b[^<>]{0,200}>", re.IGNORECASE)


def read_text(member: Member, funnel: Funnel) -> Iterator[Document]:
    stream = member.stream
    has_no_book_boundaries = not stream.first or is_tokenised(member.head.decode(errors="replace"))
    if not has_no_book_boundaries and (data := stream.whole(MAX_BOOK_BYTES)) is not None:
        yield from _book_or_dropped(member.decoder.decode(data), funnel, "not text")
    else:
        byte_lines = lines(stream, funnel.dropped["lines"])
        # One line is too short to detect an encoding. Decode lines as Latin-1, which preserves their bytes, and detect
        # the real encoding once a document is complete.
        as_latin_1 = ((owned, line.decode("latin-1")) for owned, line in byte_lines)
        for text in pseudo_documents(as_latin_1, stream.first):
            yield excerpt(member.decoder.decode_leniently(text.encode("latin-1")), funnel)


def read_epub(member: Member, funnel: Funnel) -> Iterator[Document]:
    assert member.file
    text, title = epub_text(member.stream.name, member.file, funnel, member.decoder)
    yield from _book_or_dropped(text, funnel, "too large", title)


def read_html(member: Member, funnel: Funnel) -> Iterator[Document]:
    data = member.stream.whole(MAX_BOOK_BYTES)
    text, title = html_text(data, member.decoder) if data else (None, None)
    yield from _book_or_dropped(text, funnel, "too large", title)


def read_binary(member: Member, funnel: Funnel) -> Iterator[Document]:
    return _book_or_dropped(None, funnel, "not text")


def _book_or_dropped(
    text: str | None, funnel: Funnel, drop_reason: str, title: str | None = None
) -> Iterator[Document]:
    """Yields the text as one book. If `text` is None, counts a dropped document instead."""
    if text is None:
        funnel.drop_document(drop_reason, name=title)
    else:
        paragraphs = read_paragraphs(text, funnel)
        yield Document(story_of(paragraphs, funnel.dropped["paragraphs"]), gutenberg_title(text) or title)


def read_paragraphs(text: str, funnel: Funnel) -> Paragraphs:
    """Returns the text's paragraphs, and counts their characters to measure how much of the file is dropped."""
    paragraphs = paragraphs_of(without_licence(text, funnel.dropped["lines"]))
    funnel.characters_read += sum(map(len, paragraphs))
    return paragraphs


def excerpt(text: str, funnel: Funnel, name: str | None = None) -> Document:
    """Returns a document for text from anywhere in a book, without searching for front and back matter."""
    dropped = funnel.dropped["paragraphs"]
    paragraphs = without_contents(read_paragraphs(text, funnel), dropped)
    return Document(without_headings(paragraphs, dropped), name)


def pseudo_documents(texts: Iterable[tuple[bool, str]], is_first_slice: bool) -> Iterator[str]:
    """Joins lines into pseudo-documents, cutting after lines that are chosen by a hash of their content.

    Each item of `texts` is (whether this slice owns the line, the line). A slice yields the documents that start
    after the cuts that it owns, so the result does not depend on how the file is sliced.
    """
    document: list[str] = []
    reading = is_first_slice
    for owned, line in texts:
        cut = _ends_pseudo_document(line)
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


def _ends_pseudo_document(line: str) -> bool:
    line = line.strip()
    if len(line) > DOCUMENT_LINE:
        return True
    # A line that does not end with a period may be wrapped in mid-sentence.
    if len(line) < MIN_CUT_LINE or line[-1] != ".":
        return False
    return zlib.crc32(line.encode(errors="replace")) % MEAN_PSEUDO_LINES == 0


def read_table(table: CorpusTable, rows_are: str, funnel: Funnel) -> Iterator[Document]:
    """Returns a table's documents. `rows_are` is the setting `rows`: "auto", "documents" or "sentences"."""
    if rows_are == "auto":
        rows_are, evidence = _guess_row_type(table)
        if table.is_first_slice:
            funnel.rows_taken_for[f"{rows_are} ({evidence})"] += 1
    if rows_are == "documents":
        return (_row_as_document(row, funnel) for row in takewhile(lambda row: row.owned, table.rows))
    if table.has_positions or table.has_passages:
        return _numbered_excerpts(table, funnel)
    if column := _document_id_column(table.sample):
        return _documents_by_column(column, table, funnel)
    texts = pseudo_documents(((row.owned, row.text) for row in table.rows), table.is_first_slice)
    return (excerpt(text, funnel) for text in texts)


def _row_as_document(row: CorpusRow, funnel: Funnel) -> Document:
    """Returns the row as a document. If it has only one or two paragraphs, the last is never dropped as a heading."""
    text = story_text(row.text) if _HTML.search(row.text) else row.text
    paragraphs = read_paragraphs(text, funnel)
    if len(paragraphs) > 2 or HEADING in paragraphs:
        return Document(story_of(paragraphs, funnel.dropped["paragraphs"]), row.name)
    title = paragraphs[:-1]
    body = paragraphs[-1:]
    return Document([*without_headings(title, funnel.dropped["paragraphs"]), *body], row.name)


def _numbered_excerpts(table: CorpusTable, funnel: Funnel) -> Iterator[Document]:
    for name, runs in numbered_documents(table):
        excerpts = [excerpt("\n".join(run), funnel) for run in runs]
        yield Document([paragraph for part in excerpts for paragraph in (*part.paragraphs, BREAK)], name)


def _guess_row_type(table: CorpusTable) -> tuple[str, str]:
    """Returns the row type ("documents" or "sentences") and the evidence. Both are stored in the stage's counts."""
    sample = table.sample
    texts = [row.text for row in sample if row.text.strip()]
    if _are_wrapped_lines(texts):
        return "sentences", "they are wrapped lines, so they are joined"
    several = [text for text in texts if _SENTENCE_BOUNDARY.search(text)]
    # The sample is empty if the first row is too long to fit in it.
    if not sample or len(several) > SEVERAL_SENTENCES_SHARE * len(texts):
        return "documents", "they hold several sentences"
    if table.has_positions or table.has_passages:
        return "sentences", "they are numbered, so consecutive ones are joined"
    if column := _document_id_column(sample):
        return "sentences", f"those with the same `{column}` are joined"
    if sample[0].names:
        return "documents", f"each has its own `{next(iter(sample[0].names))}`"
    return "sentences", "they have no ids and hold one each, so they are joined"


def _are_wrapped_lines(texts: list[str]) -> bool:
    """Returns whether over a quarter of the rows are full lines that stop mid-sentence. False for lower-case text."""
    width = max(map(len, texts), default=0)
    if width > WIDEST_LINE or all(map(str.islower, texts)):
        return False
    lines = lines_of("\n".join(texts))
    neighbours = lines.pairs_with_previous(range(1, len(lines)))
    full_line = FULL_LINE_SHARE * width
    wrapped = sum(line.runs_on_from(before) and len(before.text) > full_line for before, line in neighbours)
    return wrapped > len(lines) / 4


def _document_id_column(sample: list[CorpusRow]) -> str | None:
    """Returns the column that identifies each sentence's document, or None.

    A column qualifies if at least half of the rows have the same value in it as the row above.
    """
    for column in sample[0].names if sample else ():
        repeats = [row for before, row in pairwise(sample) if row.names.get(column) == before.names.get(column)]
        if len(repeats) >= len(sample) / 2:
            return column
    return None


def _documents_by_column(column: str, table: CorpusTable, funnel: Funnel) -> Iterator[Document]:
    """Groups consecutive rows with the same value in `column` into documents.

    A document is read by the slice that owns the row just before the document's first row.
    """
    follows_owned_row = table.is_first_slice
    for name, group in groupby(table.rows, lambda row: row.names.get(column)):
        while rows := list(islice(group, MAX_PSEUDO_LINES)):
            if follows_owned_row:
                yield excerpt("\n".join(row.text for row in rows), funnel, name)
            last_row = rows[-1]
        follows_owned_row = last_row.owned
        if not follows_owned_row:
            return
