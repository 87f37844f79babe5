"""Derives dropout masks and sampling noise from a per-sentence RNG key, and not from a stateful generator.

A stateful generator's numbers would depend on a sentence's index in its batch, and so on the number of processes.
Numbers derived from a key are the same on every device, and for any split of a step into micro-batches.
"""

import zlib
from functools import cache

import torch
from torch import Tensor

# The multipliers of the SplitMix64 generator, as signed numbers.
_SPLITMIX_MULTIPLIERS = (-0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def random_bits(keys: Tensor, count: int, purpose: str) -> Tensor:
    """Returns [*keys.shape, count] uniform 32-bit hashes of the keys. They are odd, so they can serve as keys too."""
    return keys[..., None] * _multipliers(count, purpose, keys.device)


@cache
def _multipliers(count: int, purpose: str, device: torch.device) -> Tensor:
    # Each purpose gets a separate range of counters, so changing a `purpose` string changes the random numbers.
    numbers = torch.arange(count, device=device) + (zlib.crc32(purpose.encode()) << 24)
    for multiplier in _SPLITMIX_MULTIPLIERS:
        numbers = (numbers ^ (numbers >> 31)) * multiplier
    return (numbers >> 32).int() | 1


def dropout(values: Tensor, keys: Tensor | None, rate: float, purpose: str) -> Tensor:
    """Applies one mask per key to the last dimension. With keys of shape [sentences], all time steps share a mask."""
    if keys is None or not rate:
        return values
    # The hashes are signed 32-bit integers, so a fraction `rate` of them is below this threshold.
    kept = random_bits(keys, values.shape[-1], purpose) >= int((rate - 0.5) * 2**32)
    return values * kept.to(values.dtype).div_(1 - rate)


def gumbel(keys: Tensor, count: int) -> Tensor:
    """Returns `count` samples of standard Gumbel noise for each key."""
    # Keep 23 bits, so that each uniform sample is exact in float32 and cannot round to 0 or 1.
    uniform = ((random_bits(keys, count, "gumbel") >> 9) + 0.5) / 2**23 + 0.5
    return -(-uniform.log()).log()
