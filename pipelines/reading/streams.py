"""Provides byte streams that support look-ahead and know where their slice of a file ends."""

import io
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from common.errors import InputError
from pipelines.funnel import Drops
from pipelines.reading.limits import MAX_RECORD_BYTES, MEGABYTE

CHUNK = MEGABYTE
HEAD_BYTES = 64 * 1024
BZ2_STREAM = re.compile(rb"BZh[1-9]1AY&SY")


class Stream(io.RawIOBase):
    """Streams a file, or a slice (byte range) of a file.

    A slice *owns*, and so must process, the records that start before the offset `owned`. It reads past that offset
    to finish its last record. `first` is true if the stream begins at the start of the file.
    """

    def __init__(self, name: str, chunks: Iterator[bytes], first: bool = True, owned: float = math.inf) -> None:
        self.name = name
        self.first = first
        self.owned = owned
        self._chunks = chunks
        self._buffer = b""

    def peek(self, size: int = HEAD_BYTES) -> bytes:
        """Returns up to `size` bytes without consuming them."""
        parts = [self._buffer]
        length = len(self._buffer)
        while length < size and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            length += len(chunk)
        self._buffer = b"".join(parts)
        return self._buffer[:size]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.peek(len(buffer))
        buffer[: len(data)] = data
        self._buffer = self._buffer[len(data) :]
        return len(data)

    def chunks(self) -> Iterator[bytes]:
        buffered = self._buffer
        self._buffer = b""
        yield buffered
        yield from self._chunks

    def whole(self, limit: int) -> bytes | None:
        """Returns all the bytes, or None if there are more than the limit."""
        data = self.peek(limit + 1)
        return data if len(data) <= limit else None


def read_chunks(file: IO[bytes] | io.RawIOBase) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        yield chunk


def plain_slice(name: str, file: IO[bytes], start: int, end: int) -> Stream:
    file.seek(start)
    return Stream(name, read_chunks(file), start == 0, end - start)


def decompress(file: IO[bytes], kind: Callable[[], Any]) -> Iterator[bytes]:
    """Decompresses concatenated streams. `bz2.open` and `lzma.open` would silently skip a damaged later stream."""
    data = b""
    while data or (data := file.read(CHUNK)):
        decompressor = kind()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or file.read(CHUNK)):
                raise EOFError
            if chunk := decompressor.decompress(data, CHUNK):
                yield chunk
            data = b""
        data = decompressor.unused_data


def until_cut(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields a decompressor's output up to the point where its input is truncated. Damaged input still raises."""
    with suppress(EOFError):
        yield from chunks


def find_bz2_stream(file: IO[bytes], start: int, end: int) -> int | None:
    """Returns the offset of the first bz2 stream that starts in the byte range, or None."""
    for offset in range(start, end, CHUNK):
        file.seek(offset)
        # The pattern is ten bytes long, and may cross the chunk's end.
        if (match := BZ2_STREAM.search(file.read(CHUNK + 9))) and offset + match.start() < end:
            return offset + match.start()
    return None


def records(
    stream: Stream, opening: bytes, closing: bytes, dropped: Drops, allow_truncated: bool = False
) -> Iterator[bytes]:
    """Yields the slice's records, each from an opening tag to its closing tag."""
    buffer = bytearray()
    offset = 0
    in_record = oversized = False
    search_start = 0
    for chunk in stream.chunks():
        buffer += chunk
        while True:
            tag = closing if in_record else opening
            tag_index = buffer.find(tag, search_start)
            if tag_index < 0:
                if in_record and len(buffer) > MAX_RECORD_BYTES:
                    oversized = True
                consumed = max(0, len(buffer) - len(tag)) if oversized or not in_record else 0
                if not in_record and tag[0] not in buffer[consumed:]:  # No tag can start in the remaining bytes.
                    consumed = len(buffer)
            else:
                consumed = tag_index + len(tag) if in_record else tag_index
                if in_record and (oversized or consumed > MAX_RECORD_BYTES):
                    dropped.add("too large", "")
                elif in_record:
                    yield bytes(buffer[:consumed])
                in_record = not in_record
                oversized = False
            del buffer[:consumed]
            offset += consumed
            if offset >= stream.owned and (not in_record or tag_index >= 0):
                return
            if tag_index < 0:
                search_start = max(0, len(buffer) - len(tag))
                break
            search_start = 0
    if in_record and allow_truncated:
        dropped.add("truncated", "")
    elif in_record:
        raise incomplete(stream.name, f"it ends before a closing {closing.decode()} tag")


def lines(stream: Stream, dropped: Drops) -> Iterator[tuple[bool, bytes]]:
    """Yields (owned, line) pairs. `owned` is true if this slice must process the line.

    A line belongs to the slice that contains the newline before it. The file's first line belongs to the first slice.
    """
    rest = b""
    offset = 0
    skipping = not stream.first
    for chunk in stream.chunks():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            if not skipping:
                yield offset <= stream.owned, line
            offset += len(line) + 1
            skipping = False
        if len(rest) > MAX_RECORD_BYTES:
            if not skipping and offset <= stream.owned:
                dropped.add("too large", "")
            offset += len(rest)
            rest = b""
            skipping = True
    if rest and not skipping:
        yield offset <= stream.owned, rest


def incomplete(name: str, detail: str) -> InputError:
    return InputError(f"{name} is incomplete or damaged: {detail}. Download or copy it again.")
