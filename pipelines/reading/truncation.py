"""Detects incomplete downloads by checking how a file ends.

Checksums are not enough: they are still valid in a Wikipedia dump that is truncated between bz2 streams or pages.
"""

import bz2
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from common import files
from common.errors import InputError
from pipelines.reading.bz2_blocks import END_MARKER, bz2_slice
from pipelines.reading.containers import ExpansionLimit, Member, ReadOptions, corruption_reported
from pipelines.reading.formats import detect_layout
from pipelines.reading.streams import BZ2_STREAM, Stream, decompress, incomplete

# The opening and closing tags are looked for in this many bytes at each end of a dump.
END_BYTES = 4096
_CLOSING_TAG = b"</mediawiki>"
_BZ2_END = f"{END_MARKER:048b}"
# A bz2 stream ends with a 48-bit marker, a 32-bit checksum and up to 7 bits of padding.
_BZ2_TRAILER_BYTES = 11


def check_not_truncated(url: str, size: int, options: ReadOptions) -> None:
    """Rejects a truncated uncompressed or bz2 file up front, since reading to its end could take hours.

    Other formats cannot be read from the end, so `with_closing_tag_check` checks them while they are read.
    """
    if options.allow_truncated or not size:
        return
    with corruption_reported(url), files.open_binary(url) as file:
        if not file.seekable():
            return
        head = file.read(END_BYTES)
        file.seek(max(0, size - END_BYTES))
        tail = file.read()
        is_bz2 = BZ2_STREAM.match(head)
        if is_bz2:
            trailer_bits = "".join(f"{byte:08b}" for byte in tail[-_BZ2_TRAILER_BYTES:])
            if _BZ2_END not in trailer_bits:
                raise incomplete(url, "its last bz2 stream has no end marker, or is followed by other bytes")
            file.seek(0)
            head = next(decompress(file, bz2.BZ2Decompressor), b"")[:END_BYTES]
        if _starts_with_mediawiki_tag(head):
            _require_closing_tag(url, _decompressed_tail(url, file, size) if is_bz2 else tail, options)


def with_closing_tag_check(member: Member, options: ReadOptions) -> Member:
    """Wraps a whole file's stream, so that reading a dump with no closing tag raises an error at the end."""
    if options.allow_truncated or not _starts_with_mediawiki_tag(member.head[:END_BYTES]):
        return member

    def checked_chunks() -> Iterator[bytes]:
        tail = b""
        for chunk in member.stream.chunks():
            tail = _last_bytes(tail, chunk)
            yield chunk
        _require_closing_tag(member.stream.name, tail, options)

    return replace(member, stream=Stream(member.stream.name, checked_chunks()))


def _starts_with_mediawiki_tag(head: bytes) -> bool:
    """Returns whether the file starts with a `<mediawiki>` tag, and so must end with `</mediawiki>`.

    A file that holds only `<page>` elements has neither tag.
    """
    return b"<mediawiki" in head and detect_layout(head) == "mediawiki"


def _require_closing_tag(name: str, tail: bytes, options: ReadOptions) -> None:
    if tail.rfind(_CLOSING_TAG) <= tail.rfind(b"<page"):
        raise InputError(
            f"{name} is incomplete: it does not end with </mediawiki>, so the download was probably interrupted. "
            f"Download it again, or set corpora.{options.corpus}.allow_truncated=true to read its complete pages."
        )


def _decompressed_tail(url: str, file: IO[bytes], size: int) -> bytes:
    """Returns the end of the decompressed data, from as few of the last blocks as are needed."""
    window = END_BYTES
    while True:
        start = max(0, size - window)
        tail = b""
        for chunk in bz2_slice(url, file, (start, size), True, ExpansionLimit(url, window).checked).chunks():
            tail = _last_bytes(tail, chunk)
        if start == 0 or len(tail) == END_BYTES or _CLOSING_TAG in tail:
            return tail
        window *= 4


def _last_bytes(tail: bytes, chunk: bytes) -> bytes:
    """Returns the last `END_BYTES` bytes of `tail + chunk`."""
    return (tail + chunk[-END_BYTES:])[-END_BYTES:]
