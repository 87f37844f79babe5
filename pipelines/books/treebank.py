"""Undoes Penn Treebank tokenisation, in which BookCorpus is distributed."""

import re

_SIGN = re.compile(r" [.?!](?: '')? ?\r?$| n't | , ", re.MULTILINE)
_BRACKETS = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_STEPS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"-([lr][rsc]b)-", lambda match: _BRACKETS[match[1].lower()]),
        (r" (?=n't\b|'(?:s|m|d|re|ve|ll)\b|[,;:.!?%)\]}]+(?:\s|$)|''|'(?:\s|$))", ""),
        (r" (?:(?<=[(\[{$#`] )|(?=na\b)(?<=\b[gw][oa]n )|(?=ta\b)(?<=\bgot )|(?=me\b)(?<=\b[lg][ei]m ))", ""),
        (r"``|''(?!')", '"'),
        (r"`", "'"),
    ]
]


def is_tokenised(text: str) -> bool:
    sample = text[:20_000]
    return len(_SIGN.findall(sample)) > max(sample.strip().count("\n") + 1, len(sample) // 300) / 2


def untokenise(text: str) -> str:
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text
