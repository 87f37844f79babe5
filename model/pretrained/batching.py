"""Batches texts for a pretrained encoder."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch

CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384


def same_length_batches(lengths: list[int], device: torch.device) -> Iterator[list[int]]:
    """Yields batches of indices of equal-length texts, so that nothing is padded and no score depends on its batch."""
    max_tokens = GPU_BATCH_TOKENS if device.type == "cuda" else CPU_BATCH_TOKENS
    by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
    for length, group in groupby(by_length, lengths.__getitem__):
        indices = torch.tensor(list(group))
        batch_count = min(len(indices), math.ceil(len(indices) * length / max_tokens))
        yield from (batch.tolist() for batch in indices.tensor_split(batch_count))
