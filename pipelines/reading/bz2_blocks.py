"""Slices a bz2 file. Each block starts with a marker, at any bit offset, and can be decompressed on its own.

A *slice* is the byte range that one worker reads. A bz2 file holds one or more bz2 *streams*, and each bz2 stream holds
blocks. Our class `Stream`, despite its name, holds decompressed bytes.
"""

import io
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import indexed_bzip2
import numpy as np

from pipelines.reading.streams import BZ2_STREAM, CHUNK, Stream, find_bz2_stream

BLOCK_MARKER = 0x314159265359
END_MARKER = 0x177245385090
MARKER_BITS = 48
CRC_BITS = 32
# The length of a stream's header, such as "BZh9".
HEADER_BYTES = 4
# The longest distance from a stream's end marker to the next block marker: marker, checksum, padding and header.
BETWEEN_STREAMS_BITS = MARKER_BITS + CRC_BITS + 7 + 8 * HEADER_BYTES
# A block holds at most 900 KB of data, and even random data does not double in size when compressed.
LONGEST_BLOCK_BITS = 8 * 2**21
# Maps the 16 bits at each of a marker's first 32 offsets to that marker and offset. No two of these parts are equal.
_MARKER_PARTS = {
    (value >> (32 - offset)) & 0xFFFF: (value, offset) for value in (BLOCK_MARKER, END_MARKER) for offset in range(32)
}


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
    """Decompresses the bz2 streams (or, if `by_blocks`, the blocks) that start in the byte range `span`."""
    start, end = span

    def starts_next_slice(marker: Marker) -> bool:
        if by_blocks or marker.bit < 8 * end:
            return marker.bit >= 8 * end
        header = marker.bit // 8 - HEADER_BYTES
        file.seek(header)
        return header >= end and bool(BZ2_STREAM.match(file.read(16)))

    def chunks() -> Iterator[bytes]:
        first = start if by_blocks else find_bz2_stream(file, start, end)
        if first is None:
            return
        produced = 0
        markers = _markers_from(file, first)
        marker = next(markers, None)
        if start == 0 and (marker is None or marker.bit > BETWEEN_STREAMS_BITS):
            raise OSError("its first bz2 block is missing")
        while marker:
            if starts_next_slice(marker):
                # The output so far belongs to this slice. Later output is read only to finish the last record.
                stream.owned = min(stream.owned, produced)
                yield b""  # Lets the reader stop here, without decompressing another block.
            if marker.starts_block:
                data, marker = _decompress_block(file, marker, markers)
            else:
                data = b""
                marker = _first_marker_of_next_stream(marker, markers)
            produced += len(data)
            yield data

    stream = Stream(name, limit_size(chunks()), start == 0)
    return stream


def _decompress_block(file: IO[bytes], marker: Marker, markers: Iterator[Marker]) -> tuple[bytes, Marker]:
    """Returns a block's data and the next marker.

    About once in 30 TB, compressed data looks like a marker by chance. So if decompression fails, the block is extended
    to the next marker and tried again.
    """
    following = None
    for following in markers:
        if following.bit - marker.bit > LONGEST_BLOCK_BITS:
            break
        try:
            one_block_stream = io.BytesIO(_as_stream(file, marker.bit, following.bit))
            # indexed_bzip2 is about five times faster than the standard library's decoder.
            with indexed_bzip2.open(one_block_stream, parallelization=1) as block:
                return block.read(), following
        except (RuntimeError, ValueError):
            continue
    if following is None:
        raise EOFError(f"the bz2 block at byte {marker.bit // 8:,} has no end")
    raise OSError(f"the bz2 block at byte {marker.bit // 8:,} cannot be read")


def _first_marker_of_next_stream(end: Marker, markers: Iterator[Marker]) -> Marker | None:
    if (marker := next(markers, None)) and marker.bit - end.bit > BETWEEN_STREAMS_BITS:
        raise OSError(f"a bz2 block is missing at byte {end.bit // 8:,}")
    return marker


def _as_stream(file: IO[bytes], start_bit: int, end_bit: int) -> bytes:
    """Wraps one block in a complete bz2 stream. The checksum of a one-block stream equals the block's checksum."""
    first_byte = start_bit // 8
    bits_after_block = -end_bit % 8
    file.seek(first_byte)
    data = file.read((end_bit + bits_after_block) // 8 - first_byte)

    block_bits = end_bit - start_bit
    block = (int.from_bytes(data) >> bits_after_block) & ((1 << block_bits) - 1)
    checksum = (block >> (block_bits - MARKER_BITS - CRC_BITS)) & ((1 << CRC_BITS) - 1)

    with_end_marker = (block << MARKER_BITS) | END_MARKER
    body = (with_end_marker << CRC_BITS) | checksum
    body_bits = block_bits + MARKER_BITS + CRC_BITS
    padding_bits = -body_bits % 8
    return b"BZh9" + (body << padding_bits).to_bytes((body_bits + padding_bits) // 8)


def _markers_from(file: IO[bytes], offset: int) -> Iterator[Marker]:
    """Yields the markers from the byte `offset` onward, in order."""
    while True:
        file.seek(offset)
        if not (data := file.read(CHUNK + 7)):  # A marker spans up to seven bytes, and may cross the chunk's end.
            return
        for marker in _find_markers(data):
            if marker.bit < 8 * CHUNK:
                yield marker._replace(bit=8 * offset + marker.bit)
        offset += CHUNK


def _find_markers(data: bytes) -> Iterator[Marker]:
    """Yields the markers in order.

    At any alignment, a 48-bit marker contains the first half of some aligned 32-bit word. So numpy selects the few
    words whose first half is a part of a marker, and only those are examined.
    """
    word_starts = np.frombuffer(data, ">u2", len(data) // 2)[::2]
    for index in np.flatnonzero(np.isin(word_starts, list(_MARKER_PARTS))).tolist():
        value, offset = _MARKER_PARTS[int(word_starts[index])]
        bit = 32 * index - offset
        if bit >= 0 and _marker_bits_at(data, bit) == value:
            yield Marker(bit, value == BLOCK_MARKER)


def _marker_bits_at(data: bytes, bit: int) -> int:
    byte, shift = divmod(bit, 8)
    window = int.from_bytes(data[byte : byte + 7].ljust(7, b"\0"))
    return (window >> (8 - shift)) & ((1 << MARKER_BITS) - 1)
