import io
import random

import pytest

from pipelines.reading import bz2_blocks
from pipelines.reading.bz2_blocks import BLOCK_MARKER, END_MARKER, MARKER_BITS, Marker


@pytest.mark.parametrize("value", [BLOCK_MARKER, END_MARKER])
def test_a_marker_is_found_at_every_bit_offset(monkeypatch, value):
    monkeypatch.setattr(bz2_blocks, "CHUNK", 16)
    size = 41
    noise = int.from_bytes(random.Random(0).randbytes(size))
    for bit in range(8 * size - MARKER_BITS + 1):
        bits_after = 8 * size - MARKER_BITS - bit
        data = (noise & ~((2**MARKER_BITS - 1) << bits_after) | value << bits_after).to_bytes(size)
        assert list(bz2_blocks._markers_from(io.BytesIO(data), 0)) == [Marker(bit, value == BLOCK_MARKER)]
