"""Chains as tensors. Every index is worked out here, so the network never waits on a device for one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from model.data.buckets import Bucket, make_buckets, places
from model.data.chains import Chain
from model.data.sequences import Sequences, make_sequences
from model.tokenizer import PAD, Tokenizer

Nested = TypeVar("Nested")

# What one more bucket costs, in padded tokens: each time step of an LSTM call reads all its weights.
CPU_BUCKET_COST, GPU_BUCKET_COST = 80, 20_000


@dataclass(frozen=True)
class Batch:
    contexts: list[Bucket]
    # [longest context, chains]: the place of each context sentence among the buckets' sentences.
    grid: Tensor
    targets: list[Bucket]
    target_order: Tensor  # [targets]: the place of each among the buckets' sentences
    target_chain: Tensor  # [targets]
    target_position: Tensor  # [targets]: how many context sentences each sees
    target_length: Tensor  # [targets]
    # [chains, pieces]: a context's distinct pieces, and how many of its sentences come before each first occurs.
    said: Tensor
    said_after: Tensor
    chains: int
    sequences: Sequences | None

    @property
    def pairs(self) -> int:
        return len(self.target_chain)

    @property
    def tokens(self) -> int:
        return sum(len(bucket.real) for bucket in self.targets)


def map_tensors(value: Nested, change: Callable[[Tensor], Tensor]) -> Nested:
    result: Any = value
    if isinstance(value, Tensor):
        result = change(value)
    elif isinstance(value, list):
        result = [map_tensors(item, change) for item in value]
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **{f.name: map_tensors(getattr(value, f.name), change) for f in fields(value)})
    return result


@dataclass(frozen=True)
class Batcher:
    tokenizer: Tokenizer
    max_tokens: int
    device: torch.device
    bucket_cost: int | None = None
    flat: bool = False

    def __call__(self, chains: Sequence[Chain]) -> Batch:
        """The batch stays on the host, pinned if it is bound for a GPU, until `send`."""
        # Processes that average gradients must all use every weight, so the encoder always has some input.
        contexts = [sentence for chain in chains for sentence in chain.context] or [""]
        targets = [target for chain in chains for _, target in chain.targets]
        distinct = list(dict.fromkeys(contexts + targets))
        tokens = dict(zip(distinct, self.tokenizer.encode(distinct, self.max_tokens), strict=True))
        cost = self.bucket_cost or (GPU_BUCKET_COST if self.device.type == "cuda" else CPU_BUCKET_COST)
        context_buckets = make_buckets([tokens[sentence] for sentence in contexts], cost)
        target_buckets = make_buckets([tokens[target] for target in targets], cost)
        said, said_after = _first_mentions([[tokens[sentence] for sentence in chain.context] for chain in chains])
        batch = Batch(
            contexts=context_buckets,
            grid=_grid([len(chain.context) for chain in chains], context_buckets),
            targets=target_buckets,
            target_order=torch.from_numpy(places(target_buckets)),
            target_chain=torch.tensor([i for i, chain in enumerate(chains) for _ in chain.targets]),
            target_position=torch.tensor([position for chain in chains for position, _ in chain.targets]),
            target_length=torch.tensor([len(tokens[target]) for target in targets]),
            said=said,
            said_after=said_after,
            chains=len(chains),
            sequences=make_sequences(chains, tokens, self.tokenizer.start, cost) if self.flat else None,
        )
        return map_tensors(batch, Tensor.pin_memory) if self.device.type == "cuda" else batch

    def send(self, batch: Batch) -> Batch:
        return map_tensors(batch, lambda tensor: tensor.to(self.device, non_blocking=True))


def _grid(sizes: list[int], buckets: list[Bucket]) -> Tensor:
    # Places past a context's end point at sentence 0. The document LSTM runs one way, so they harm nothing.
    filled = np.arange(max(1, *sizes)) < np.array(sizes)[:, None]
    grid = np.zeros(filled.shape, dtype=np.int64)
    grid[filled] = places(buckets)[: sum(sizes)]
    return torch.from_numpy(grid.T.copy())


def _first_mentions(contexts: list[list[list[int]]]) -> tuple[Tensor, Tensor]:
    mentions = [
        {token: number for number in reversed(range(len(context))) for token in context[number][:-1]}
        for context in contexts
    ]
    said = np.full((len(mentions), max(1, *map(len, mentions))), PAD, dtype=np.int64)
    after = np.full(said.shape, max(map(len, contexts)), dtype=np.int64)  # No target sees past its context.
    for row, first in enumerate(mentions):
        said[row, : len(first)], after[row, : len(first)] = list(first), list(first.values())
    return torch.from_numpy(said), torch.from_numpy(after)
