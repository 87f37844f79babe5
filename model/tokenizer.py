"""Converts sentences to token ids and back, with a BPE or a whole-word vocabulary."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from sentencepiece import SentencePieceProcessor

from common.text import normalize_text

PAD, UNKNOWN, START, END = range(4)
# Pass this as `max_tokens` to disable truncation.
NO_LIMIT = 2**31
# A sentence is cut to `max_tokens * _MAX_TOKEN_CHARACTERS` characters first, so that a huge line tokenises quickly.
_MAX_TOKEN_CHARACTERS = 32
TOKENIZER_FILE = "tokenizer.model"
# The first lines of a whole-word vocabulary file. They distinguish it from a SentencePiece model.
SPECIAL_WORDS = "<pad>\n<unk>\n<s>\n</s>\n"
_WORD = re.compile(r"\w+?(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|\w+|\S", re.IGNORECASE)
# If a whole-word vocabulary has this token, the token replaces personal pronouns and unknown capitalised words.
NAME = "<name>"
PRONOUNS = frozenset(
    "i me my myself we us our ourselves he him his himself she her herself they them their themselves".split()
)
# The number of distinct space-separated strings whose token ids a whole-word vocabulary caches.
_CACHE_SIZE = 2**17


def cased_words_of(sentence: str) -> list[str]:
    return _WORD.findall(sentence)


def words_of(sentence: str) -> list[str]:
    return cased_words_of(sentence.lower())


class Tokenizer:
    """Wraps the content of a tokenizer file, which is either a SentencePiece model or a list of words."""

    start = START

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self.digest = hashlib.sha256(proto).hexdigest()
        self._processor: Any = (
            _WordVocabulary(proto.decode().split())
            if proto.startswith(SPECIAL_WORDS.encode())
            else SentencePieceProcessor(model_proto=proto, num_threads=1)
        )

    def __len__(self) -> int:
        return self._processor.vocab_size()

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        """Returns each sentence's token ids, truncated to `max_tokens` with the END token included."""
        texts = [normalize_text(sentence[: _MAX_TOKEN_CHARACTERS * max_tokens]) for sentence in sentences]
        return [[*ids[: max_tokens - 1], END] for ids in self._processor.encode(texts)]

    def decode(self, tokens: list[int]) -> str:
        return self._processor.decode(tokens)

    def ids_to_tokens(self, tokens: list[int]) -> list[str]:
        return self._processor.id_to_piece(tokens)


class _WordVocabulary:
    """Puts a whole-word vocabulary behind SentencePiece's interface."""

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._ids = {word: token_id for token_id, word in enumerate(words)}
        self._masks_names = NAME in self._ids
        self._cached_ids = lru_cache(_CACHE_SIZE)(self._ids_of)

    def vocab_size(self) -> int:
        return len(self._words)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [list(chain.from_iterable(map(self._cached_ids, text.split()))) for text in texts]

    def _ids_of(self, text: str) -> list[int]:
        words = map(self._masked, cased_words_of(text)) if self._masks_names else words_of(text)
        return [self._ids.get(word, UNKNOWN) for word in words]

    def _masked(self, word: str) -> str:
        lower = word.lower()
        is_name = word[0].isupper() and lower not in self._ids
        return NAME if is_name or lower in PRONOUNS else lower

    def decode(self, tokens: list[int]) -> str:
        return " ".join(self.id_to_piece(tokens))

    def id_to_piece(self, tokens: list[int]) -> list[str]:
        return [self._words[token] for token in tokens]
