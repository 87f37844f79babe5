"""Opens compressed files and archives, which are detected by their first bytes. Nothing is extracted to disk.

A file's *layout* is its detected format, such as "text", "epub" or "parquet". Its *head* is its first bytes.
"""

import codecs
import gzip
import io
import lzma
import math
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

import pyarrow as pa

from common.errors import InputError, is_auth_error
from pipelines.reading import limits
from pipelines.reading.compression import decompressor_for
from pipelines.reading.encoding import Decoder
from pipelines.reading.formats import detect_layout, is_system_file
from pipelines.reading.streams import Stream, incomplete, read_chunks, until_cut

# The UTF-32 little-endian byte-order mark starts with the UTF-16 one, so UTF-32 is checked first.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
ZIP = b"PK\x03\x04"
# A tar archive has "ustar" at this position.
_TAR_MAGIC_BYTES = slice(257, 262)
_ZIP_ENCRYPTED_FLAG = 1
WORD_PROCESSORS = {"office": "a Word or other office document", "rtf": "an RTF document"}
# A zip that contains one of these files is a document, not an archive. The first match gives the document's format.
_ZIP_LAYOUTS = {
    "META-INF/container.xml": "epub",
    "xl/workbook.xml": "xlsx",
    **dict.fromkeys(["[Content_Types].xml", "word/document.xml", "META-INF/manifest.xml"], "office"),
}
_CORRUPTION_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    pa.ArrowInvalid,
    UnicodeError,
)


@dataclass(frozen=True)
class ReadOptions:
    """The corpus settings that control how bytes are read."""

    # The corpus's name, for messages.
    corpus: str = "NAME"
    encoding: str = ""
    allow_truncated: bool = False

    def __post_init__(self) -> None:
        try:
            b"\xff".decode(self.encoding or "utf-8", errors="replace")
        except (LookupError, ValueError):
            raise InputError(
                f"corpora.{self.corpus}.encoding: {self.encoding!r} is not a text encoding that Python knows. "
                "Use a name such as cp1252, iso-8859-2 or utf-16-le."
            ) from None


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Member:
    """One decompressed file, which may come from an archive. EPUB, Parquet and .xlsx also have a seekable `file`."""

    layout: str
    head: bytes
    stream: Stream
    file: IO[bytes] | None = None
    decoder: Decoder = field(default_factory=Decoder)
    allow_truncated: bool = False


@contextmanager
def corruption_reported(name: str) -> Iterator[None]:
    """Turns errors caused by damaged data into an `InputError` that names the file."""
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise incomplete(name, str(error) or "it ends too early") from None
    except OSError as error:
        # Decompressors raise a bare OSError for bad data. A storage failure has an errno or its own exception type.
        if error.errno is None and type(error) in (OSError, gzip.BadGzipFile) and not is_auth_error(error):
            raise incomplete(name, str(error)) from None
        raise


class ExpansionLimit:
    """Rejects a file that decompresses by a far higher ratio than text does (a decompression bomb)."""

    def __init__(self, name: str, size: float) -> None:
        self.name = name
        self.left = self.limit = max(limits.EXPANSION_ALLOWANCE, limits.MAX_EXPANSION * size)

    def checked(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.left -= len(chunk)
            if self.left < 0:
                raise InputError(
                    f"{self.name} decompresses to more than {self.limit // limits.MEGABYTE:,} MB, over "
                    f"{limits.MAX_EXPANSION} times its size. If it really is a corpus, decompress it first."
                )
            yield chunk


def members(name: str, file: IO[bytes], size: int | None, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Member]:
    """Yields the file itself, or each file in an archive. If `size` is None, the decompressed size is unlimited."""
    expansion = ExpansionLimit(name, math.inf if size is None else size)
    return _unpack(Stream(name, read_chunks(file)), file if file.seekable() else None, options, expansion, 0)


def _unpack(
    stream: Stream, file: IO[bytes] | None, options: ReadOptions, expansion: ExpansionLimit, depth: int
) -> Iterator[Member]:
    name = stream.name
    head = stream.peek()

    def inner(inner_name: str, chunks: Iterator[bytes]) -> Iterator[Member]:
        if depth == limits.MAX_NESTING:
            raise InputError(f"{name} has more than {depth} nested layers of compression or archives. Unpack it first.")
        return _unpack(Stream(inner_name, expansion.checked(chunks)), None, options, expansion, depth + 1)

    if decompress := decompressor_for(head):
        chunks = decompress(io.BufferedReader(stream, limits.MEGABYTE))
        yield from inner(name, until_cut(chunks) if options.allow_truncated else chunks)
    elif head[_TAR_MAGIC_BYTES] == b"ustar":
        with tarfile.open(fileobj=io.BufferedReader(stream, limits.MEGABYTE), mode="r|") as tar:
            for entry in tar:
                if entry.isfile() and not is_system_file(entry.name) and (content := tar.extractfile(entry)):
                    yield from inner(f"{name}:{entry.name}", read_chunks(content))
    elif head.startswith(ZIP):
        file = file or _load_archived_file(stream)
        with zipfile.ZipFile(file) as archive:
            if layout := next((layout for part, layout in _ZIP_LAYOUTS.items() if part in archive.namelist()), ""):
                yield Member(layout, head, stream, file, Decoder(options.encoding))
                return
            for item in sorted(archive.infolist(), key=lambda item: item.filename):
                if item.flag_bits & _ZIP_ENCRYPTED_FLAG:
                    raise InputError(f"{name} is protected by a password. Unpack it first.")
                if not item.is_dir() and not is_system_file(item.filename):
                    yield from inner(f"{name}:{item.filename}", read_chunks(archive.open(item)))
    else:
        yield _unpacked_member(stream, file, options)


def _unpacked_member(stream: Stream, file: IO[bytes] | None, options: ReadOptions) -> Member:
    head = stream.peek()
    layout = detect_layout(head)
    if layout == "parquet":
        return Member(layout, head, stream, file or _load_archived_file(stream))
    decoder = Decoder(options.encoding)
    # Readers search the bytes for tags and newlines, so UTF-16 and UTF-32 are converted to UTF-8 first.
    if encoding := _utf_16_or_32(head, layout, options.encoding):
        decoder.taken.add(encoding)
        stream = Stream(stream.name, map(str.encode, codecs.iterdecode(stream.chunks(), encoding)))
        head = stream.peek()
        layout = detect_layout(head)
    return Member(layout, head, stream, None, decoder, options.allow_truncated)


def _utf_16_or_32(head: bytes, layout: str, declared: str) -> str | None:
    """Returns the file's encoding if its byte-order mark or `declared` indicates UTF-16 or UTF-32, otherwise None."""
    for marks, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(marks):
            return encoding
    is_wide = declared and b"\0" in "a".encode(declared)
    return declared if is_wide and layout == "binary" else None


def _load_archived_file(stream: Stream) -> IO[bytes]:
    return load_into_memory(stream, "a file inside an archive", "Unpack it first.")


def load_into_memory(stream: Stream, what: str, hint: str) -> io.BytesIO:
    """Returns the whole stream as a seekable file. Raises if the stream is too large.

    `what` and `hint` go in the error message, for example "a table" and "Split it."
    """
    if (data := stream.whole(limits.MAX_IN_MEMORY_BYTES)) is None:
        limit = limits.MAX_IN_MEMORY_BYTES // limits.MEGABYTE
        raise InputError(f"{stream.name} is over {limit} MB, the limit for {what}. {hint}")
    return io.BytesIO(data)
