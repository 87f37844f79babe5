"""Slices a bz2 file. Each block starts with a marker, at any bit, and decompresses alone."""

import io
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import indexed_bzip2

from pipelines.reading.streams import BZ2_STREAM, CHUNK, Stream, find_bz2_stream

BLOCK_MARKER, END_MARKER, MARKER_BITS, CRC_BITS = 0x314159265359, 0x177245385090, 48, 32
# A stream's "BZh9".
HEADER_BYTES = 4
# From a stream's end marker to the next stream's first marker: the marker, a checksum, padding and a header.
BETWEEN_STREAMS_BITS = MARKER_BITS + CRC_BITS + 7 + 8 * HEADER_BYTES
# A block holds 900 KB at most, which even noise does not double.
LONGEST_BLOCK_BITS = 8 * 2**21


class Marker(NamedTuple):
    bit: int
    starts_block: bool


def bz2_slice(
    name: str,
    file: IO[bytes],
    span: tuple[int, int],
    by_blocks: bool,
    limit_size: Callable[[Iterator[bytes]], Iterator[bytes]],
) -> Stream:
    """Returns a stream that owns the bz2 streams that start in this range of bytes, or else the blocks that do."""
    start, end = span

    def starts_next_slice(marker: Marker) -> bool:
        if by_blocks or marker.bit < 8 * end:
            return marker.bit >= 8 * end
        file.seek(header := marker.bit // 8 - HEADER_BYTES)
        return header >= end and bool(BZ2_STREAM.match(file.read(16)))

    def chunks() -> Iterator[bytes]:
        if (first := start if by_blocks else find_bz2_stream(file, start, end)) is None:
            return
        produced, markers = 0, _markers(file, first)
        marker = next(markers, None)
        if start == 0 and (marker is None or marker.bit > BETWEEN_STREAMS_BITS):
            raise OSError("its first bz2 block is missing")
        while marker:
            if starts_next_slice(marker):
                stream.owned = min(stream.owned, produced)
                yield b""  # The reader may stop here, and need not pay for another block.
            data, marker = (
                _block(file, marker, markers) if marker.starts_block else (b"", _next_stream(marker, markers))
            )
            produced += len(data)
            yield data

    stream = Stream(name, limit_size(chunks()), start == 0)
    return stream


def _block(file: IO[bytes], marker: Marker, markers: Iterator[Marker]) -> tuple[bytes, Marker]:
    """Returns a block's data and the next marker. Once in 30 TB, data looks like a marker, so a later one is tried."""
    following = None
    for following in markers:
        if following.bit - marker.bit > LONGEST_BLOCK_BITS:
            break
        try:
            # Its decoder is about five times as fast as the standard library's.
            with indexed_bzip2.open(
                io.BytesIO(_as_stream(file, marker.bit, following.bit)), parallelization=1
            ) as block:
                return block.read(), following
        except (RuntimeError, ValueError):
            continue
    if following is None:
        raise EOFError(f"the bz2 block at byte {marker.bit // 8:,} has no end")
    raise OSError(f"the bz2 block at byte {marker.bit // 8:,} cannot be read")


def _next_stream(end: Marker, markers: Iterator[Marker]) -> Marker | None:
    if (marker := next(markers, None)) and marker.bit - end.bit > BETWEEN_STREAMS_BITS:
        raise OSError(f"a bz2 block is missing at byte {end.bit // 8:,}")
    return marker


def _as_stream(file: IO[bytes], start_bit: int, end_bit: int) -> bytes:
    """Returns a bz2 stream of that one block, whose checksum is then the stream's too."""
    file.seek(start_bit // 8)
    data, length = file.read(-(-end_bit // 8) - start_bit // 8), end_bit - start_bit
    block = int.from_bytes(data) >> (-end_bit % 8) & ((1 << length) - 1)
    checksum = block >> (length - MARKER_BITS - CRC_BITS) & ((1 << CRC_BITS) - 1)
    bits, length = (block << MARKER_BITS | END_MARKER) << CRC_BITS | checksum, length + MARKER_BITS + CRC_BITS
    return b"BZh9" + (bits << (-length % 8)).to_bytes(-(-length // 8))


def _markers(file: IO[bytes], offset: int) -> Iterator[Marker]:
    """Yields the markers from that byte on, in order."""
    while True:
        file.seek(offset)
        if not (data := file.read(CHUNK + 7)):
            return
        found = [
            marker
            for value in (BLOCK_MARKER, END_MARKER)
            for shift in range(8)
            for marker in _find_markers(data, value, shift)
        ]
        yield from (marker._replace(bit=8 * offset + marker.bit) for marker in sorted(found) if marker.bit < 8 * CHUNK)
        offset += CHUNK


def _find_markers(data: bytes, value: int, shift: int) -> Iterator[Marker]:
    """Yields the markers at this bit shift. Each fills five whole bytes, which `find` can look for."""
    whole_bytes, place = (value << (8 - shift)).to_bytes(7)[1:6], 0
    while (place := data.find(whole_bytes, place + 1)) > 0:
        window = int.from_bytes(data[place - 1 : place + 6].ljust(7, b"\0"))
        if window >> (8 - shift) & ((1 << MARKER_BITS) - 1) == value:
            yield Marker(8 * (place - 1) + shift, value == BLOCK_MARKER)
