"""Groups a generative network's per-token outputs by target sentence, and then by word."""

import numpy as np
import torch
from torch import Tensor

from model.evaluation.explanation import prefixes_of, sum_by_word
from model.networks.base import DecoderOutput
from model.tokenizer import NO_LIMIT, Tokenizer


def split_by_target(rows: Tensor, decoded: DecoderOutput) -> tuple[Tensor, ...]:
    """Splits a tensor with one row per token of `decoded` into one CPU tensor per target, in the targets' order."""
    in_order = rows[decoded.target.argsort(stable=True)]
    return in_order.cpu().double().split(decoded.target.bincount().tolist())


def sum_sentence_by_word(columns: list[Tensor], sentence: str, tokenizer: Tokenizer) -> np.ndarray:
    """Turns columns with one row per token into a table with one row per word, and a last row for the END token."""
    tokens, *prefixes = tokenizer.encode([sentence, *prefixes_of(sentence.split())], NO_LIMIT)
    return sum_by_word(torch.column_stack(columns).numpy(), tokens, (prefix[:-1] for prefix in prefixes))
