"""Normalises text for a tokenizer, for matching, and for printing."""

import re
import unicodedata
from functools import partial

_PLAIN_REPLACEMENTS = {
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\x00", ""),
    "…": "...",
    "―": "—",
}
_CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Returns text in Unicode's composed form, in which a letter and its accent are one character.
to_nfc = partial(unicodedata.normalize, "NFC")


def normalize_text(text: str) -> str:
    """Returns the text in NFC and on one line, with straight quotes, single spaces and no invisible characters."""
    if not text.isascii():
        for character in filter(text.__contains__, _PLAIN_REPLACEMENTS):
            text = text.replace(character, _PLAIN_REPLACEMENTS[character])
        text = to_nfc(text)
    if "  " in text or not text.isprintable():
        return " ".join(text.replace("\x00", "").split())
    return text.strip()


def story_key(sentences: list[str]) -> str:
    """Returns a key for the story that ignores letter case, spacing and punctuation."""
    return "".join(filter(str.isalnum, to_nfc("".join(sentences)).lower()))


def printable(text: str) -> str:
    """Escapes control characters other than line feeds, so that text cannot inject terminal escape sequences."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
