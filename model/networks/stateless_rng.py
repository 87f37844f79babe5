"""Derives dropout masks and sampling noise from a key for each sentence, and not from a generator's state.

A generator's numbers would depend on a sentence's index in its batch, and so on the number of processes.
These are the same however a step is split, and on every device.
"""

import zlib
from functools import cache

import torch
from torch import Tensor

# The multipliers of the SplitMix64 generator, as signed numbers.
_MIXERS = (-0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def random_bits(keys: Tensor, count: int, purpose: str) -> Tensor:
    """Returns [*keys.shape, count] uniform 32-bit hashes of the keys. They are odd, so they can serve as keys too."""
    return keys[..., None] * _multipliers(count, purpose, keys.device)


@cache
def _multipliers(count: int, purpose: str, device: torch.device) -> Tensor:
    numbers = torch.arange(count, device=device) + (zlib.crc32(purpose.encode()) << 24)
    for mixer in _MIXERS:
        numbers = (numbers ^ (numbers >> 31)) * mixer
    return (numbers >> 32).int() | 1


def dropout(values: Tensor, keys: Tensor | None, rate: float, purpose: str) -> Tensor:
    """Applies a mask over the last dimension for each key. Keys of shape [sentences] serve every time step alike."""
    if keys is None or not rate:
        return values
    kept = random_bits(keys, values.shape[-1], purpose) >= int((rate - 0.5) * 2**32)
    return values * kept.to(values.dtype).div_(1 - rate)


def gumbel(keys: Tensor, count: int) -> Tensor:
    # With 23 bits, float32 holds each number exactly, and none rounds to 0 or 1.
    uniform = ((random_bits(keys, count, "gumbel") >> 9) + 0.5) / 2**23 + 0.5
    return -(-uniform.log()).log()
