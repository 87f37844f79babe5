"""Bytes to text, and text that was once decoded wrongly back to what it was."""

import re

import charset_normalizer
import ftfy

_MOJIBAKE = re.compile("[ÂÃÄÅÐÑâï][^\x00-\x7f]|[\x80-\x9f]")


def decode(data: bytes) -> str | None:
    """None if the bytes are not text."""
    best = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=1).best()
    return None if best is None else str(best)


def mend(text: str) -> str:
    return ftfy.fix_encoding(text) if not text.isascii() and _MOJIBAKE.search(text) else text
