"""Reads the explanations of earlier releases, which stored a row for each token instead of each word."""

from statistics import fmean
from typing import Any

from model.evaluation.explanation import END_LABEL

# A row is [text, weight, gain, attention on each sentence].
Rows = list[list[Any]]
_END_TOKEN = "</s>"
# SentencePiece starts a word's first token with this character.
_WORD_START = "▁"


def upgrade_explanations(cases: list[list[Rows]]) -> list[list[Rows]]:
    """Returns the rows of each ending of each case, with tokens merged into words. Rows of words are unchanged."""
    return [[_merge_tokens(rows) if rows[-1][0] == _END_TOKEN else rows for rows in endings] for endings in cases]


def _merge_tokens(tokens: Rows) -> Rows:
    has_subwords = any(text.startswith(_WORD_START) for text, *_ in tokens)
    words: list[Rows] = []
    for token in tokens:
        if not words or not has_subwords or token[0].startswith((_WORD_START, _END_TOKEN)):
            words.append([])
        words[-1].append(token)
    return list(map(_word_row, words))


def _word_row(tokens: Rows) -> list[Any]:
    texts, weights, gains, *attention = zip(*tokens, strict=True)
    text = "".join(texts).removeprefix(_WORD_START).replace(_END_TOKEN, END_LABEL)
    return [text, *(round(number, 2) for number in (fmean(weights), sum(gains), *map(fmean, attention)))]
