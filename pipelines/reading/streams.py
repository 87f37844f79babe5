"""Provides byte streams that a reader can look ahead in, and that know where their slice of a file ends."""

import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from common.errors import InputError
from pipelines.reading.limits import MAX_RECORD_BYTES, MEGABYTE

CHUNK = MEGABYTE
HEAD_BYTES = 64 * 1024
BZ2_STREAM = re.compile(rb"BZh[1-9]1AY&SY")


class Stream(io.RawIOBase):
    """Streams a file or a slice, which owns the records that start before `owned` and reads on to finish the last."""

    def __init__(self, name: str, chunks: Iterator[bytes], first: bool = True, owned: float = math.inf) -> None:
        self.name, self.first, self.owned = name, first, owned
        self._chunks, self._buffer = chunks, b""

    def peek(self, size: int = HEAD_BYTES) -> bytes:
        parts, length = [self._buffer], len(self._buffer)
        while length < size and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            length += len(chunk)
        self._buffer = b"".join(parts)
        return self._buffer[:size]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.peek(len(buffer))
        buffer[: len(data)], self._buffer = data, self._buffer[len(data) :]
        return len(data)

    def chunks(self) -> Iterator[bytes]:
        buffered, self._buffer = self._buffer, b""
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
    """Decompresses stream after stream. bz2.open and lzma.open silently ignore a damaged one as trailing garbage."""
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
    """Yields a decompressor's output up to where its input was cut. Damaged input still raises."""
    with suppress(EOFError):
        yield from chunks


def find_bz2_stream(file: IO[bytes], start: int, end: int) -> int | None:
    for offset in range(start, end, CHUNK):
        file.seek(offset)
        if (match := BZ2_STREAM.search(file.read(CHUNK + 9))) and offset + match.start() < end:
            return offset + match.start()
    return None


def records(
    stream: Stream, opening: bytes, closing: bytes, dropped: Counter[str], allow_truncated: bool = False
) -> Iterator[bytes]:
    """Yields the slice's records, each from an opening tag to its closing tag."""
    buffer, offset = bytearray(), 0
    inside = oversized = False
    searched = 0
    for chunk in stream.chunks():
        buffer += chunk
        while True:
            mark = closing if inside else opening
            found = buffer.find(mark, searched)
            if found < 0:
                if inside and len(buffer) > MAX_RECORD_BYTES:
                    oversized = True
                spent = max(0, len(buffer) - len(mark)) if oversized or not inside else 0
                if not inside and mark[0] not in buffer[spent:]:  # No mark can have begun in what is left.
                    spent = len(buffer)
            else:
                spent = found + len(mark) if inside else found
                if inside and (oversized or spent > MAX_RECORD_BYTES):
                    dropped["too large"] += 1
                elif inside:
                    yield bytes(buffer[:spent])
                inside, oversized = not inside, False
            del buffer[:spent]
            offset += spent
            if offset >= stream.owned and (not inside or found >= 0):
                return
            searched = max(0, len(buffer) - len(mark)) if found < 0 else 0
            if found < 0:
                break
    if inside and allow_truncated:
        dropped["truncated"] += 1
    elif inside:
        raise incomplete(stream.name, f"it ends before a {closing.decode()}")


def lines(stream: Stream, dropped: Counter[str]) -> Iterator[tuple[bool, bytes]]:
    """Yields whether the slice owns each line, and the line. It owns a line if it owns the line end before it."""
    rest, offset, skipping = b"", 0, not stream.first
    for chunk in stream.chunks():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            if not skipping:
                yield offset <= stream.owned, line
            offset, skipping = offset + len(line) + 1, False
        if len(rest) > MAX_RECORD_BYTES:
            if not skipping and offset <= stream.owned:
                dropped["too large"] += 1
            rest, offset, skipping = b"", offset + len(rest), True
    if rest and not skipping:
        yield offset <= stream.owned, rest


def incomplete(name: str, detail: str) -> InputError:
    return InputError(f"{name} is incomplete or damaged: {detail}. Download or copy it again.")
