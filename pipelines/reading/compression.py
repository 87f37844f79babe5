"""Decompresses bz2, gzip, xz and zstd as streams of chunks. Each decompressor raises EOFError on truncated input."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import pyarrow as pa

from pipelines.reading.streams import CHUNK, decompress

Decompressor = Callable[[IO[bytes]], Iterator[bytes]]
# zstd is read in small chunks, because on a truncated file the last read fails and returns none of its data.
ZSTD_CHUNK = 64 * 1024


def _gzip_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with gzip.open(file) as source:
        while chunk := source.read1(CHUNK):
            yield chunk


def _zstd_chunks(file: IO[bytes]) -> Iterator[bytes]:
    source = pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd")
    try:
        while chunk := source.read(ZSTD_CHUNK):
            yield chunk
    except OSError as error:
        if "Truncated" in str(error):  # pyarrow has no exception type for truncated input.
            raise EOFError from None
        raise


_DECOMPRESSORS: dict[tuple[bytes, ...], Decompressor] = {
    tuple(b"BZh%d" % level for level in range(1, 10)): partial(decompress, kind=bz2.BZ2Decompressor),
    (b"\x1f\x8b",): _gzip_chunks,
    (b"\xfd7zXZ\x00",): partial(decompress, kind=lzma.LZMADecompressor),
    (b"\x28\xb5\x2f\xfd",): _zstd_chunks,
}


def decompressor_for(head: bytes) -> Decompressor | None:
    """Returns the decompressor for a file that starts with these bytes, or None if the file is not compressed."""
    return next((decompressor for magic, decompressor in _DECOMPRESSORS.items() if head.startswith(magic)), None)
