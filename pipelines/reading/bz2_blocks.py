"""A slice of a bz2 file that is one long stream. Each block starts with a mark, at any bit, and decompresses alone."""

import bz2
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from pipelines.reading.streams import CHUNK, Stream

BLOCK_MARK, END_MARK, MARK_BITS, CRC_BITS = 0x314159265359, 0x177245385090, 48, 32
# From a stream's end mark to the next stream's first mark: the mark, a checksum, padding and "BZh9".
BETWEEN_STREAMS_BITS = MARK_BITS + CRC_BITS + 7 + 32
# A block holds 900 KB at most, which even noise does not double.
LONGEST_BLOCK_BITS = 8 * 2**21


class Mark(NamedTuple):
    bit: int
    starts_block: bool


def block_slice(
    name: str, file: IO[bytes], start: int, end: int, meter: Callable[[Iterator[bytes]], Iterator[bytes]]
) -> Stream:
    """It owns the blocks whose marks start in this range."""

    def chunks() -> Iterator[bytes]:
        produced, marks = 0, _marks(file, start)
        mark = next(marks, None)
        if start == 0 and (mark is None or mark.bit > BETWEEN_STREAMS_BITS):
            raise EOFError("its first bz2 block is missing")
        while mark:
            if mark.bit >= 8 * end:
                stream.owned = min(stream.owned, produced)
                yield b""  # The reader may stop here, and need not pay for another block.
            data, mark = _block(file, mark, marks) if mark.starts_block else (b"", _next_stream(mark, marks))
            produced += len(data)
            yield data

    stream = Stream(name, meter(chunks()), start == 0)
    return stream


def _block(file: IO[bytes], mark: Mark, marks: Iterator[Mark]) -> tuple[bytes, Mark]:
    """Its text, and the mark after it. Once in 30 TB, compressed data looks like a mark, so a later one is tried."""
    for following in marks:
        if following.bit - mark.bit > LONGEST_BLOCK_BITS:
            break
        try:
            return bz2.decompress(_as_stream(file, mark.bit, following.bit)), following
        except (OSError, ValueError):
            continue
    raise EOFError(f"the bz2 block at byte {mark.bit // 8:,} cannot be read")


def _next_stream(end: Mark, marks: Iterator[Mark]) -> Mark | None:
    if (mark := next(marks, None)) and mark.bit - end.bit > BETWEEN_STREAMS_BITS:
        raise EOFError(f"a bz2 block is missing at byte {end.bit // 8:,}")
    return mark


def _as_stream(file: IO[bytes], start_bit: int, end_bit: int) -> bytes:
    """A stream of that one block, whose checksum is then the stream's too."""
    file.seek(start_bit // 8)
    data, length = file.read(-(-end_bit // 8) - start_bit // 8), end_bit - start_bit
    block = int.from_bytes(data) >> (-end_bit % 8) & ((1 << length) - 1)
    checksum = block >> (length - MARK_BITS - CRC_BITS) & ((1 << CRC_BITS) - 1)
    bits, length = (block << MARK_BITS | END_MARK) << CRC_BITS | checksum, length + MARK_BITS + CRC_BITS
    return b"BZh9" + (bits << (-length % 8)).to_bytes(-(-length // 8))


def _marks(file: IO[bytes], offset: int) -> Iterator[Mark]:
    """From that byte on, in order."""
    while True:
        file.seek(offset)
        if not (data := file.read(CHUNK + 7)):
            return
        found = [mark for value in (BLOCK_MARK, END_MARK) for shift in range(8) for mark in _found(data, value, shift)]
        yield from (mark._replace(bit=8 * offset + mark.bit) for mark in sorted(found) if mark.bit < 8 * CHUNK)
        offset += CHUNK


def _found(data: bytes, value: int, shift: int) -> Iterator[Mark]:
    """Wherever it starts in a byte, a mark fills the next five, which `find` can look for."""
    whole_bytes, place = (value << (8 - shift)).to_bytes(7)[1:6], 0
    while (place := data.find(whole_bytes, place + 1)) > 0:
        window = int.from_bytes(data[place - 1 : place + 6].ljust(7, b"\0"))
        if window >> (8 - shift) & ((1 << MARK_BITS) - 1) == value:
            yield Mark(8 * (place - 1) + shift, value == BLOCK_MARK)
