"""Punctuation that only a line's markup explains: an apostrophe beside italics, a stop within a name."""

import re
from itertools import zip_longest

from pipelines.segmenting.documents import UNBROKEN

BOLD = "'" * 3
_QUOTES = re.compile(r"''++")
# A link, or emphasis as short as a title.
_NAME = re.compile(r"\[\[[^\[\]]{1,200}+\]\]|('{2,5}+)(?:[^']|'(?!')){1,60}+\1")
_STOP_WITHIN = re.compile(r"[!?](?= )")
# "Oklahoma! (1943)" and "Yahoo! Inc." go on.
_STOP_AT_END = re.compile(r"[!?](?=(?:\]\]|'')[\]']{0,5}+ (?:\(|Inc\b))")
# An encyclopaedia hardly exclaims, so "Yahoo! Japan" is a name even with no markup, unless a sentence plainly opens.
_OPENERS = "The|A|An|It|Its|He|His|She|Her|They|Their|This|That|These|There|In|On|As|By|After|When|But|And|I|We|You"
_EXCLAIMING_NAME = re.compile(rf"\b[A-Z]\w{{0,30}}+!(?=(?:\]\])? (?!(?:{_OPENERS})\b)[A-Z])")


def with_punctuation_guarded(line: str) -> str:
    if BOLD in line:
        line = _with_apostrophes(line)
    if "!" in line or "?" in line:
        line = _NAME.sub(lambda name: _STOP_WITHIN.sub(rf"\g<0>{UNBROKEN}", name[0]), line)
        line = _STOP_AT_END.sub(rf"\g<0>{UNBROKEN}", line)
    if "!" in line:
        line = _EXCLAIMING_NAME.sub(rf"\g<0>{UNBROKEN}", line)
    return line


def _with_apostrophes(line: str) -> str:
    """A run of three at the end of a word in italics closes those, and holds an apostrophe too."""
    runs = list(_QUOTES.finditer(line))
    parts, position, in_italics, in_bold = [], 0, False, False
    for run, following in zip_longest(runs, runs[1:]):
        length, is_after_word = len(run[0]), line[run.start() - 1 : run.start()].strip()
        is_possessive = line.startswith(("s ", " "), run.end())
        opens_bold = not is_possessive and following is not None and len(following[0]) > 2
        if length == 3 and in_italics and not in_bold and is_after_word and not opens_bold:
            parts += [line[position : run.start()], "''&#39;"]
            position, length = run.end(), 2
        in_italics ^= length in (2, 5)
        in_bold ^= length > 2
    return "".join([*parts, line[position:]])
