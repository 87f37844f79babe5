"""Opens compression and archives, known by their first bytes. Nothing is ever extracted to disk."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from common.errors import InputError, is_refusal
from pipelines.reading import limits
from pipelines.reading.clutter import is_clutter
from pipelines.reading.streams import Stream, decompress, incomplete, read_chunks

WRAPPINGS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    tuple(b"BZh%d" % level for level in range(1, 10)): lambda file: Stream("", decompress(file, bz2.BZ2Decompressor)),
    (b"\x1f\x8b",): gzip.open,
    (b"\xfd7zXZ\x00",): lambda file: Stream("", decompress(file, lzma.LZMADecompressor)),
    (b"\x28\xb5\x2f\xfd",): lambda file: pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"),
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): lambda file: codecs.EncodedFile(file, "utf-8", "utf-16"),
}
ZIP, PARQUET = b"PK\x03\x04", b"PAR1"
WORD_PROCESSORS = {"office": "a Word or other office document", "rtf": "an RTF document"}
# Members by which a zip is one of Microsoft's or of OpenDocument's.
_OFFICE_PARTS = {"[Content_Types].xml", "word/document.xml", "META-INF/manifest.xml"}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
# CirrusSearch's rows, or Wikimedia Enterprise's.
_WIKI_ROWS = re.compile(rb'\A\{\s*"index":\s*\{|"article_body":\s*\{\s*"(?:html|wikitext)"')
# Columns' names: several with no space after the separator, or `text` alone. A heading and a tab are no such line.
_PLAIN_HEADER = re.compile(
    rb'"?[\w :-]{0,40}"?(?:[,;]"?[A-Za-z_][\w -]{0,40}"?)+|[a-z_\d]{1,40}(?:\t[a-z_\d]{1,40})+|"?text"?'
)
# So many lines may stand above a table's header, as a spreadsheet's title does. It must then have a telling name.
TITLE_LINES = 8
_TELLING_COLUMNS = {b"id", b"text"}
# How a row of JSON Lines starts.
JSON_LINE = r'\{"[\w ]+":'
_DAMAGE = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    pa.ArrowInvalid,
    UnicodeError,
)


@dataclass(frozen=True)
class Member:
    """One file of a corpus, unwrapped. EPUB and Parquet need `file`, which can seek."""

    layout: str
    head: bytes
    stream: Stream
    file: IO[bytes] | None = None


def layout_of(head: bytes) -> str:
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(PARQUET):
        return "parquet"
    if head.startswith(_OLD_OFFICE):
        return "office"
    if start.startswith(b"{\\rtf"):
        return "rtf"
    if start.startswith(b"<"):
        if b"<mediawiki" in start[:4096] or start.startswith(b"<page") or b"<page>" in start[:4096]:
            return "mediawiki"
        if start.startswith(b"<doc "):
            return "wikiextractor"
        if any(tag in start[:4096].lower() for tag in (b"<html", b"<!doctype html")):
            return "html"
        if start.startswith(b"<?xml"):
            return "xml"
    if re.match(rb'\[\s*\{\s*"', start):
        return "json"
    first_lines = start.splitlines()[:TITLE_LINES]
    # A comment or a code fence above JSON Lines is then refused, and the rows are not taken for prose.
    if re.match(rb'\{\s*"', start) or any(re.match(JSON_LINE.encode(), line) for line in first_lines):
        is_cirrus = b'"source_text":' in start and b'"namespace":' in start
        return "wiki rows" if is_cirrus or _WIKI_ROWS.search(start) else "jsonl"
    if header_of(head) is not None:
        return "csv"
    return "binary" if start.startswith(b"%PDF") or head.count(b"\x00") > len(head) // 1000 else "text"


def header_of(head: bytes) -> tuple[int, str] | None:
    """Of CSV: how many lines stand above its header, and its separator."""
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines()[: TITLE_LINES + 1]
    for number, line in enumerate(lines):
        names = [name.strip(b' "').lower() for name in line.split(_separator_in(line).encode())]
        are_names = len(names) > 1 and all(re.fullmatch(rb"[\w :()#-]{0,40}", name) for name in names)
        if are_names and not _TELLING_COLUMNS.isdisjoint(names):
            return number, _separator_in(line)
    if lines and _PLAIN_HEADER.fullmatch(lines[0]):
        return 0, _separator_in(lines[0])
    return None


def _separator_in(line: bytes) -> str:
    return max(",;\t", key=lambda mark: line.count(mark.encode()))


@contextmanager
def damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise incomplete(name, str(error) or "it ends too early") from None
    except OSError as error:
        # Decompressors raise a bare OSError for bad data; a failing store's has a number or its own type.
        if error.errno is None and type(error) in (OSError, gzip.BadGzipFile) and not is_refusal(error):
            raise incomplete(name, str(error)) from None
        raise


class Budget:
    """Stops a file that decompresses to far more than text ever does."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.left = self.limit = max(limits.EXPANSION_ALLOWANCE, limits.MAX_EXPANSION * size)

    def spend(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.left -= len(chunk)
            if self.left < 0:
                raise InputError(
                    f"{self.name} decompresses to more than {self.limit // limits.MEGABYTE:,} MB, over "
                    f"{limits.MAX_EXPANSION} times its size. If it really is a corpus, decompress it first."
                )
            yield chunk


def members(name: str, file: IO[bytes], size: int) -> Iterator[Member]:
    return _unwrap(Stream(name, read_chunks(file)), file if file.seekable() else None, Budget(name, size), 0)


def _unwrap(stream: Stream, file: IO[bytes] | None, budget: Budget, depth: int) -> Iterator[Member]:
    name, head = stream.name, stream.peek()

    def inner(inner_name: str, source: Any) -> Iterator[Member]:
        if depth == limits.MAX_WRAPPINGS:
            raise InputError(f"{name} is packed more than {depth} times over. Unpack it first.")
        return _unwrap(Stream(inner_name, budget.spend(read_chunks(source))), None, budget, depth + 1)

    if opener := next((opener for marks, opener in WRAPPINGS.items() if head.startswith(marks)), None):
        yield from inner(name, opener(io.BufferedReader(stream, limits.MEGABYTE)))
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BufferedReader(stream, limits.MEGABYTE), mode="r|") as tar:
            for entry in tar:
                if entry.isfile() and not is_clutter(entry.name, entry.size):
                    yield from inner(f"{name}:{entry.name}", tar.extractfile(entry))
    elif head.startswith(ZIP):
        file = file or _from_archive(stream)
        with zipfile.ZipFile(file) as archive:
            if "META-INF/container.xml" in archive.namelist():
                yield Member("epub", head, stream, file)
                return
            if _OFFICE_PARTS.intersection(archive.namelist()):
                yield Member("office", head, stream, file)
                return
            for item in sorted(archive.infolist(), key=lambda item: item.filename):
                if item.flag_bits & 1:
                    raise InputError(f"{name} is protected by a password. Unpack it first.")
                if not item.is_dir() and not is_clutter(item.filename, item.file_size):
                    yield from inner(f"{name}:{item.filename}", archive.open(item))
    else:
        layout = layout_of(head)
        yield Member(layout, head, stream, (file or _from_archive(stream)) if layout == "parquet" else None)


def _from_archive(stream: Stream) -> IO[bytes]:
    return held(stream, "a file inside an archive", "Unpack it first.")


def held(stream: Stream, what: str, cure: str) -> IO[bytes]:
    """In memory, for a format that cannot be read as a stream."""
    if (data := stream.whole(limits.MAX_HELD_BYTES)) is None:
        limit = limits.MAX_HELD_BYTES // limits.MEGABYTE
        raise InputError(f"{stream.name} is over {limit} MB, the limit for {what}. {cure}")
    return io.BytesIO(data)
