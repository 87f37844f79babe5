"""Detects and undoes the tokenisation of pre-tokenised corpora: BookCorpus (Penn Treebank style) and WikiText."""

import re

# Replaces a WikiText heading, such as "= = History = =".
HEADING = "#"
# WikiText splits "well-known" into "well @-@ known", and "1,200.5" into "1 @,@ 200 @.@ 5".
_JOINER = re.compile(r"(?: |^)@([-,.])@(?: |$)")
_WIKITEXT_HEADING = re.compile(r"^ ?= [^\n]* = ?(?=\r?$)", re.MULTILINE)
# Evidence of tokenisation, such as a space before a period or a comma.
_TOKENISATION_SIGN = re.compile(r" [.?!](?: '')? ?\r?$| n't | , | @[-,.]@ | = ?\r?$", re.MULTILINE)
_SAMPLE_CHARACTERS = 20_000
# The sample counts as at least one line per this many characters, so that long lines need more signs of tokenisation.
_MAX_MEAN_LINE_CHARACTERS = 300
_BRACKETS = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_UNTOKENISE_RULES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        # "-LRB-" becomes "(".
        (r"-([lr][rsc]b)-", lambda match: _BRACKETS[match[1].lower()]),
        # Removes the spaces inside a pair of double quotes.
        (r'"(?<!\S") ([^"\n]*) "(?!\S)', r'"\1"'),
        # Removes the space before a contraction or closing punctuation: "do n't ." becomes "don't."
        (r""" (?=n't\b|'(?:s|m|d|re|ve|ll)\b|[,;:.!?%)\]}]+"?(?:\s|$)|''|'(?:\s|$))""", ""),
        # Removes the space after opening punctuation, and within "gon na", "got ta" and "lem me".
        (r" (?:(?<=[(\[{$#`] )|(?=na\b)(?<=\b[gw][oa]n )|(?=ta\b)(?<=\bgot )|(?=me\b)(?<=\b[lg][ei]m ))", ""),
        # Converts Penn Treebank's quotation marks.
        (r"``|''(?!')", '"'),
        (r"`", "'"),
    ]
]


def is_tokenised(text: str) -> bool:
    """Returns whether the start of the text has more than one sign of tokenisation per two lines."""
    sample = text[:_SAMPLE_CHARACTERS]
    non_blank_lines = sum(map(bool, map(str.strip, sample.split("\n"))))
    lines = max(non_blank_lines, len(sample) // _MAX_MEAN_LINE_CHARACTERS)
    return len(_TOKENISATION_SIGN.findall(sample)) > lines / 2


def untokenise(text: str) -> str:
    """Returns the text with ordinary spacing and punctuation, and with `HEADING` in place of each heading."""
    for pattern, replacement in _UNTOKENISE_RULES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return _WIKITEXT_HEADING.sub(HEADING, text) if "= " in text else text


def without_joiners(text: str) -> str:
    return _JOINER.sub(r"\1", text)
