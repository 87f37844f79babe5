"""Decodes bytes to text, and repairs text that was decoded wrongly."""

import re

import charset_normalizer

_MOJIBAKE = re.compile("[ÂÃÄÅÐÑâï][^\x00-\x7f]|[\x80-\x9f]")


def decode(data: bytes) -> str | None:
    """Returns the text, or None if the bytes are not text."""
    best = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=1).best()
    return None if best is None else str(best)


def decode_leniently(data: bytes) -> str:
    """Decodes a part of a file that is known to be text, so that a bad byte costs only its sentence."""
    return decode(data) or data.decode(errors="replace")


def fix_encoding(text: str) -> str:
    # Mojibake has a character of Latin-1, which most text with curly quotes lacks.
    if text.isascii() or text.encode("latin-1", "ignore").isascii() or not _MOJIBAKE.search(text):
        return text
    import ftfy  # Every command imports this module, and few need ftfy.

    return ftfy.fix_encoding(text)


def replace_surrogates(text: str) -> str:
    """Replaces lone surrogates, which JSON and file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
