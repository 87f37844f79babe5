"""Opens compression and archives, known by their first bytes. Nothing is ever extracted to disk."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from common.errors import InputError, is_auth_error
from pipelines.reading import limits
from pipelines.reading.formats import detect_layout, is_ignored
from pipelines.reading.streams import Stream, decompress, incomplete, read_chunks

DECODERS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    tuple(b"BZh%d" % level for level in range(1, 10)): lambda file: Stream("", decompress(file, bz2.BZ2Decompressor)),
    (b"\x1f\x8b",): gzip.open,
    (b"\xfd7zXZ\x00",): lambda file: Stream("", decompress(file, lzma.LZMADecompressor)),
    (b"\x28\xb5\x2f\xfd",): lambda file: pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"),
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): lambda file: codecs.EncodedFile(file, "utf-8", "utf-16"),
}
ZIP = b"PK\x03\x04"
WORD_PROCESSORS = {"office": "a Word or other office document", "rtf": "an RTF document"}
# A zip that has one of these members is a document, not an archive. The first match decides.
_ZIP_LAYOUTS = {
    "META-INF/container.xml": "epub",
    "xl/workbook.xml": "xlsx",
    **dict.fromkeys(["[Content_Types].xml", "word/document.xml", "META-INF/manifest.xml"], "office"),
}
_CORRUPTION = (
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
    """Holds one file, decompressed and out of its archive. EPUB, Parquet and .xlsx need `file`, which can seek."""

    layout: str
    head: bytes
    stream: Stream
    file: IO[bytes] | None = None


@contextmanager
def corruption_reported(name: str) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION as error:
        raise incomplete(name, str(error) or "it ends too early") from None
    except OSError as error:
        # Decompressors raise a bare OSError for bad data; a failing store's has a number or its own type.
        if error.errno is None and type(error) in (OSError, gzip.BadGzipFile) and not is_auth_error(error):
            raise incomplete(name, str(error)) from None
        raise


class ExpansionLimit:
    """Stops a file that decompresses to far more than text ever does."""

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


def members(name: str, file: IO[bytes], size: int | None) -> Iterator[Member]:
    """Yields the file itself, or each file in an archive. Without its size, it may decompress to any length."""
    expansion = ExpansionLimit(name, math.inf if size is None else size)
    return _unpack(Stream(name, read_chunks(file)), file if file.seekable() else None, expansion, 0)


def _unpack(stream: Stream, file: IO[bytes] | None, expansion: ExpansionLimit, depth: int) -> Iterator[Member]:
    name, head = stream.name, stream.peek()

    def inner(inner_name: str, source: Any) -> Iterator[Member]:
        if depth == limits.MAX_NESTING:
            raise InputError(f"{name} is packed more than {depth} times over. Unpack it first.")
        return _unpack(Stream(inner_name, expansion.checked(read_chunks(source))), None, expansion, depth + 1)

    if opener := next((opener for magic, opener in DECODERS.items() if head.startswith(magic)), None):
        yield from inner(name, opener(io.BufferedReader(stream, limits.MEGABYTE)))
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BufferedReader(stream, limits.MEGABYTE), mode="r|") as tar:
            for entry in tar:
                if entry.isfile() and not is_ignored(entry.name, entry.size):
                    yield from inner(f"{name}:{entry.name}", tar.extractfile(entry))
    elif head.startswith(ZIP):
        file = file or _from_archive(stream)
        with zipfile.ZipFile(file) as archive:
            if layout := next((layout for part, layout in _ZIP_LAYOUTS.items() if part in archive.namelist()), ""):
                yield Member(layout, head, stream, file)
                return
            for item in sorted(archive.infolist(), key=lambda item: item.filename):
                if item.flag_bits & 1:
                    raise InputError(f"{name} is protected by a password. Unpack it first.")
                if not item.is_dir() and not is_ignored(item.filename, item.file_size):
                    yield from inner(f"{name}:{item.filename}", archive.open(item))
    else:
        layout = detect_layout(head)
        yield Member(layout, head, stream, (file or _from_archive(stream)) if layout == "parquet" else None)


def _from_archive(stream: Stream) -> IO[bytes]:
    return load_into_memory(stream, "a file inside an archive", "Unpack it first.")


def load_into_memory(stream: Stream, what: str, hint: str) -> io.BytesIO:
    if (data := stream.whole(limits.MAX_IN_MEMORY_BYTES)) is None:
        limit = limits.MAX_IN_MEMORY_BYTES // limits.MEGABYTE
        raise InputError(f"{stream.name} is over {limit} MB, the limit for {what}. {hint}")
    return io.BytesIO(data)
