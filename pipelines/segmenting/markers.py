"""The characters that the cleaners insert into text to mark a position. All but `HOLE` are private-use characters."""

import re

# Marks where words were lost, such as a formula. Decoders also use this character for a byte that they cannot decode.
HOLE = "\ufffd"
# Marks a pronunciation. Inside parentheses, the clause that holds it is removed. Anywhere else it counts as a `HOLE`.
PRONUNCIATION = "\ue000"
# Follows punctuation that does not end a sentence, such as the "!" in "Yahoo! Japan". It is removed after the sentences
# are split.
NO_SPLIT = "\ue002"
# These two mark an HTML page's structure in its extracted text.
PARAGRAPH_END = "\ue001"
LINE_END = "\ue003"

_PRIVATE_USE_MARKER = re.compile(f"[{PRONUNCIATION}{NO_SPLIT}{PARAGRAPH_END}{LINE_END}]")


def with_visible_markers(text: str) -> str:
    """Replaces each private-use marker, which no font shows, with `HOLE`."""
    return _PRIVATE_USE_MARKER.sub(HOLE, text)
