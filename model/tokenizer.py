"""Sentences to BPE pieces and back."""

import hashlib
from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor

from common.text import plain

PAD, UNKNOWN, START, END = range(4)
TOKENIZER_FILE = "tokenizer.model"


class Tokenizer:
    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self.digest = hashlib.sha256(proto).hexdigest()
        self._processor = SentencePieceProcessor(model_proto=proto, num_threads=1)

    def __len__(self) -> int:
        return self._processor.vocab_size()

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        """Each sentence's pieces, cut so that with the end mark there are at most max_tokens."""
        texts = [plain(sentence[: 32 * max_tokens]) for sentence in sentences]
        return [[*pieces[: max_tokens - 1], END] for pieces in self._processor.encode(texts)]

    def decode(self, tokens: list[int]) -> str:
        return self._processor.decode(tokens)

    def pieces(self, tokens: list[int]) -> list[str]:
        return self._processor.id_to_piece(tokens)
