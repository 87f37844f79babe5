"""Counts the style features of Schwartz et al. 2017 in one ending."""

from collections import Counter

MAX_WORD_NGRAM = 5
CHAR_NGRAM = 4
# Features that occur fewer times than this in training are dropped.
MIN_COUNT = 5


def style_counts(masked_words: list[str], text: str) -> Counter[str]:
    """Returns an ending's length and n-gram counts. In `masked_words`, a placeholder replaces each content word."""
    words = ["<start>", *masked_words]
    ngrams = (words[i : i + n] for n in range(1, MAX_WORD_NGRAM + 1) for i in range(len(words) - n + 1))
    features = Counter(f"words {' '.join(ngram)}" for ngram in ngrams)
    features.update(f"letters {text[i : i + CHAR_NGRAM]}" for i in range(len(text) - CHAR_NGRAM + 1))
    features["length"] = len(masked_words)
    return features
