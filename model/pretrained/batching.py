"""Batches texts for a pretrained encoder."""

from collections.abc import Iterator
from itertools import groupby

import torch

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 16384


def same_length_batches(lengths: list[int], device: torch.device) -> Iterator[list[int]]:
    """Yields the indices of batches of one length, so that nothing is padded and no score depends on its batch."""
    max_tokens = GPU_BATCH_TOKENS if device.type == "cuda" else CPU_BATCH_TOKENS
    for length, group in groupby(sorted(range(len(lengths)), key=lengths.__getitem__), lengths.__getitem__):
        same_length = torch.tensor(list(group))
        count = min(len(same_length), -(-len(same_length) * length // max_tokens))
        yield from (batch.tolist() for batch in same_length.tensor_split(count))
