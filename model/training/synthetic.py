"""Makes synthetic text and a tokenizer, so that training can be tried before the real ones are built."""

import math
import zlib
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from model.data.chains import Chain
from model.tokenizer import END, SPECIAL_WORDS, Tokenizer

WORDS = "the old farmer walked slowly across a field and his neighbour told them about summer weather there".split()
# Measured on books, Wikipedia and ROCStories: the sentences of a chain, their median number of words, and the
# spread of that number's logarithm.
SHAPES = {"pairs": (17, 13, 0.67), "stories": (5, 8, 0.33)}
# Measured on the same text: the characters per token at each vocabulary size.
VOCAB_SIZES, TOKEN_LENGTHS = (400, 2000, 8000, 35000), (1.75, 3.15, 3.95, 4.4)


def synthetic_chains(dataset: str) -> Iterator[Chain]:
    """Yields chains endlessly, in the usual shape of `pairs` or of `stories`."""
    count, median, spread = SHAPES[dataset]
    random = np.random.default_rng(0)
    while True:
        lengths = random.lognormal(math.log(median), spread, count).clip(1, 60).round().astype(int)
        sentences = [" ".join(random.choice(WORDS, length)) + "." for length in lengths]
        yield Chain(sentences[:-1], list(enumerate(sentences)))


class SyntheticTokenizer(Tokenizer):
    """Gives about as many tokens as a real tokenizer of its size."""

    def __init__(self, size: int) -> None:
        super().__init__((SPECIAL_WORDS + "\n".join(f"token{number}" for number in range(END + 1, size))).encode())
        self._token_length = np.interp(math.log(size), np.log(VOCAB_SIZES), TOKEN_LENGTHS)

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        return [[*self._token_ids(sentence)[: max_tokens - 1], END] for sentence in sentences]

    def _token_ids(self, sentence: str) -> list[int]:
        first = END + 1 + zlib.crc32(sentence.encode()) % (len(self) - END - 1)
        return list(islice(cycle(range(first, len(self))), round(len(sentence) / self._token_length)))
