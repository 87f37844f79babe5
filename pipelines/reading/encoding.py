"""Decodes bytes to text, and repairs text that was decoded wrongly."""

import re
from contextlib import suppress

import charset_normalizer

UNKNOWN = "unknown"
_MOJIBAKE = re.compile("[ÂÃÄÅÐÑâï][^\x00-\x7f]|[\x80-\x9f]")


class Decoder:
    """Decodes the parts of one file. `taken` is the set of encodings other than UTF-8 that were used."""

    def __init__(self, encoding: str = "") -> None:
        # The configured encoding for text that is not UTF-8. If empty, charset_normalizer detects the encoding.
        self._encoding = encoding
        self.taken: set[str] = set()

    def decode(self, data: bytes) -> str | None:
        """Returns the text, or None if the encoding was not recognised."""
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
        encoding = self._encoding or _detected_encoding(data)
        self.taken.add(encoding)
        return None if encoding == UNKNOWN else data.decode(encoding, errors="replace")

    def decode_leniently(self, data: bytes) -> str:
        """Decodes data that is known to be text. Invalid bytes become U+FFFD, and only their sentences are lost."""
        return self.decode(data) or data.decode(errors="replace")


def decode(data: bytes) -> str | None:
    """Returns the text, or None if the bytes are not text."""
    return Decoder().decode(data)


def _detected_encoding(data: bytes) -> str:
    best = charset_normalizer.from_bytes(data, cp_isolation=["cp1252", "utf_16"], threshold=1).best()
    return best.encoding if best else UNKNOWN


def fix_encoding(text: str) -> str:
    """Repairs mojibake: text that was decoded with the wrong encoding."""
    # Skip text with no non-ASCII Latin-1 character, since mojibake always has one. Curly quotes are not Latin-1.
    if text.isascii() or text.encode("latin-1", "ignore").isascii() or not _MOJIBAKE.search(text):
        return text
    import ftfy  # Imported here, because every command imports this module and few need ftfy.

    return ftfy.fix_encoding(text)


def replace_surrogates(text: str) -> str:
    """Replaces lone surrogates, which JSON and file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
