"""Extracts all the text of a file for searching. The corpus readers are not enough, because they keep only prose."""

import codecs
import html
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from pipelines.funnel import Funnel
from pipelines.overlap.finder import Text
from pipelines.preview import corpus_like
from pipelines.reading.containers import WORD_PROCESSORS, ExpansionLimit, Member
from pipelines.reading.corpus_tables import names_in
from pipelines.reading.encoding import fix_encoding
from pipelines.reading.formats import TABLE_LAYOUTS, Content, sniff_table
from pipelines.reading.records import open_sheets, read_lines, read_records
from pipelines.reading.streams import Stream, read_chunks

# Text is searched in overlapping windows, so that a case that spans a window boundary is still found.
WINDOW_CHARACTERS = 200_000
OVERLAP_CHARACTERS = 2_000
ARROW_BATCH_ROWS = 256

# The first bytes of Arrow's stream format, which `save_to_disk` writes, and of Arrow's file format (Feather).
# The file format is these eight bytes followed by a stream.
_ARROW_STREAM = b"\xff\xff\xff\xff"
_ARROW_FILE = b"ARROW1\x00\x00"
# For each zip-based format, the archive members to search as markup. A workbook's cells are read separately.
_MARKUP_PARTS = {
    "epub": re.compile(r"(?!META-INF/).*\.(?:x?html?|xml)", re.IGNORECASE),
    "xlsx": re.compile(r"xl/(?:comments|threadedComments/|drawings/).*\.xml"),
}
# Bytes that confirm that a file is a wiki dump. A `<page>` or `<doc>` tag is not enough: other XML has them too.
_WIKI_SIGNATURES = {"mediawiki": b"<revision", "wikiextractor": b' title="'}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
# Matches the tags to remove. CDATA, comments and multi-line tags do not match, so they are searched as text.
_TAG = re.compile(rf"""</?[^\W\d][\w:.-]*+(?>\s+[\w:.-]+\s*=\s*(?>{_QUOTED.pattern}|[^\s"'<>]+))*+\s*/?>""")


class FileText:
    """Reads a file's text once. `has_text` and `omissions` are final only after `passages()` is exhausted."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self.has_text = False
        # Why the file, or a part of it, could not be read.
        self.omissions: set[str] = set()

    def passages(self) -> Iterator[list[Text]]:
        for passage in self._passages():
            self.has_text = self.has_text or any(text.strip() for _, text in passage)
            yield passage
        if self._member.head and not self.has_text and not self.omissions:
            self.omissions.add("it holds no text")

    def _passages(self) -> Iterable[list[Text]]:
        member = self._member
        if member.head.startswith((_ARROW_STREAM, _ARROW_FILE)):
            return _windows(self._arrow_cells())
        if member.layout == "xlsx":
            return chain(_windows(self._workbook_cells()), self._markup_parts())
        if member.layout in TABLE_LAYOUTS:
            return _windows(self._table_cells())
        if member.layout == "epub":
            return self._markup_parts()
        if member.layout == "wiki rows" or (
            member.layout in _WIKI_SIGNATURES and _WIKI_SIGNATURES[member.layout] in member.head
        ):
            self.omissions.add("all but the prose of its articles, such as lists, tables and talk pages")
            return _windows(self._articles())
        if member.layout in ("xml", "html", "text", *_WIKI_SIGNATURES) and _starts_with_tag(member.head):
            return _markup_passages(_lines(member.stream))
        if member.layout == "text":
            return _windows(_lines(member.stream))
        self._omit_whole_file()
        return ()

    def _omit_whole_file(self) -> None:
        kind = "a PDF" if self._member.head.lstrip().startswith(b"%PDF") else "in a binary format"
        self.omissions.add(f"it is {WORD_PROCESSORS.get(self._member.layout, kind)}, so convert it to plain text")

    def _articles(self) -> Iterator[Text]:
        for number, (paragraphs, name) in enumerate(corpus_like(self._member).open(self._member, Funnel()), 1):
            yield from (Text(name or f"document {number}", paragraph) for paragraph in paragraphs)

    def _markup_parts(self) -> Iterator[list[Text]]:
        name = self._member.stream.name
        file = self._member.file
        assert file
        limit = ExpansionLimit(name, file.seek(0, io.SEEK_END))
        with zipfile.ZipFile(file) as archive:
            for part in filter(_MARKUP_PARTS[self._member.layout].fullmatch, archive.namelist()):
                stream = Stream(f"{name}:{part}", limit.checked(read_chunks(archive.open(part))))
                if _starts_with_tag(stream.peek()):
                    yield from _markup_passages(_lines(stream, prefix=f"{part}, "))
                elif stream.peek():
                    self.omissions.add("parts of it are locked by DRM, or are not in UTF-8")

    def _workbook_cells(self) -> Iterator[Text]:
        for sheet in open_sheets(self._member.stream.name, self._member.file):
            sheet.reset_dimensions()  # Some programs record too small a size, which would hide rows.
            yield from self._cells(enumerate(map(list, sheet.values), 1), f"sheet {sheet.title}, row")

    def _table_cells(self) -> Iterator[Text]:
        member = self._member
        if member.layout == "csv" and (table := sniff_table(member.head, Content.CORPUS)):
            # The table reader skips the lines above the header, so they are yielded here.
            yield from islice(_lines(Stream(member.stream.name, iter([member.head]))), table.title_lines)
        # Use the story reader for JSON, because it accepts any JSON. The corpus reader accepts only JSON Lines.
        content = Content.STORIES if member.layout in ("json", "jsonl") else Content.CORPUS
        rows = ((record.number, record.value) for record in read_records(member, content))
        yield from self._cells(rows, "line" if member.layout in ("csv", "jsonl") else "row")

    def _arrow_cells(self) -> Iterator[Text]:
        source = io.BufferedReader(self._member.stream)
        if self._member.head.startswith(_ARROW_FILE):
            source.read(len(_ARROW_FILE))
        try:
            batches = pa.ipc.open_stream(source)
        except (pa.ArrowInvalid, OSError):  # Other binary files can start with the same bytes.
            self._omit_whole_file()
            return
        slices = (
            batch.slice(start, ARROW_BATCH_ROWS)
            for batch in batches
            for start in range(0, len(batch), ARROW_BATCH_ROWS)
        )
        yield from self._cells(enumerate((row for part in slices for row in part.to_pylist()), 1), "row")

    def _cells(self, rows: Iterable[tuple[int, Any]], unit: str) -> Iterator[Text]:
        """Yields the text of numbered rows. A row is a dict or a list of cells, and the first list is the header."""
        header: list[str] = []
        for number, row in rows:
            fields = row if isinstance(row, dict) else {}
            if isinstance(row, list):
                fields = dict(zip(header, row, strict=False))
                header = header or list(map(str, row))
            document = next(iter(names_in(fields).values()), f"{unit} {number}")
            yield from (Text(document, fix_encoding(text)) for text in self._strings_in(row, column=""))

    def _strings_in(self, value: Any, column: str) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, bytes):
            text = value.decode(errors="replace")
            if "\x00" in text or "\ufffd" in text:
                self.omissions.add(f"the bytes in its column {column} that are not UTF-8 text")
            else:
                yield text
        elif isinstance(value, dict):
            for key, item in value.items():
                if key.count(" ") > 1:  # A key of three or more words is text, as in TruthfulQA, not a column name.
                    yield key
                yield from self._strings_in(item, column or key)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._strings_in(item, column)


def _starts_with_tag(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def _lines(stream: Stream, prefix: str = "") -> Iterator[Text]:
    return (Text(f"{prefix}line {number}", fix_encoding(line)) for number, line in enumerate(read_lines(stream), 1))


def _markup_passages(lines: Iterable[Text]) -> Iterator[list[Text]]:
    """Yields element text and attribute values as separate passages, so that a link does not split a sentence."""
    for window in _windows(lines):
        yield [Text(document, _unescaped(_TAG.sub(" ", line))) for document, line in window]
        yield [
            Text(document, _unescaped(quoted[1:-1]))
            for document, line in window
            for tag in _TAG.findall(line)
            for quoted in _QUOTED.findall(tag)
        ]


def _unescaped(text: str) -> str:
    """Unescapes HTML entities, then removes any tags that this reveals. Feeds and forum dumps hold escaped HTML."""
    return _TAG.sub(" ", html.unescape(text.replace("<![CDATA[", " ")))


def _windows(texts: Iterable[Text]) -> Iterator[list[Text]]:
    window: list[Text] = []
    size = 0
    for text in texts:
        window.append(text)
        size += len(text.text) + 1
        if size > WINDOW_CHARACTERS:
            yield window
            overlap: list[Text] = []
            size = 0
            while size < OVERLAP_CHARACTERS:
                document, earlier_text = window.pop()
                overlap.append(Text(document, earlier_text[-OVERLAP_CHARACTERS:]))
                size += len(overlap[-1].text) + 1
            window = overlap[::-1]
    yield window
