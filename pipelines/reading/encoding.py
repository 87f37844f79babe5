"""Bytes to text."""

import charset_normalizer


def decode(data: bytes) -> str | None:
    """None if the bytes are not text."""
    best = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=1).best()
    return None if best is None else str(best)


def decode_leniently(data: bytes) -> str:
    """For a part of a file that is known to be text: a bad byte costs only its sentence."""
    return decode(data) or data.decode(errors="replace")
