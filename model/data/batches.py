"""Chains as tensors. Every index is worked out here, so the network never waits on a device for one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from model.data.chains import Chain
from model.tokenizer import PAD, Tokenizer

Nested = TypeVar("Nested")

# What one more bucket costs, in padded tokens: each time step of an LSTM call reads all its weights.
CPU_BUCKET_COST, GPU_BUCKET_COST = 80, 20_000


@dataclass(frozen=True)
class Bucket:
    """Sentences of about one length."""

    tokens: Tensor  # [time, sentences], padded
    lengths: Tensor  # [sentences]
    rows: Tensor  # [sentences]: which of the batch's sentences these are
    real: Tensor  # where the real tokens are, once [sentences, time] is flattened


@dataclass(frozen=True)
class Batch:
    contexts: list[Bucket]
    # [longest context, chains]: the place of each context sentence among the buckets' sentences.
    grid: Tensor
    targets: list[Bucket]
    target_chain: Tensor  # [targets]
    target_position: Tensor  # [targets]: how many context sentences each sees
    target_length: Tensor  # [targets]
    # [chains, pieces]: a context's distinct pieces, and how many of its sentences come before each first occurs.
    said: Tensor
    said_after: Tensor
    chains: int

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

    def __call__(self, chains: Sequence[Chain]) -> Batch:
        """The batch stays on the host, pinned if it is bound for a GPU, until `send`."""
        # Processes that average gradients must all use every weight, so the encoder always has some input.
        contexts = [sentence for chain in chains for sentence in chain.context] or [""]
        targets = [target for chain in chains for _, target in chain.targets]
        distinct = list(dict.fromkeys(contexts + targets))
        tokens = dict(zip(distinct, self.tokenizer.encode(distinct, self.max_tokens), strict=True))
        cost = self.bucket_cost or (GPU_BUCKET_COST if self.device.type == "cuda" else CPU_BUCKET_COST)
        context_buckets = make_buckets([tokens[sentence] for sentence in contexts], cost)
        said, said_after = _first_mentions([[tokens[sentence] for sentence in chain.context] for chain in chains])
        batch = Batch(
            contexts=context_buckets,
            grid=_grid([len(chain.context) for chain in chains], context_buckets),
            targets=make_buckets([tokens[target] for target in targets], cost),
            target_chain=torch.tensor([i for i, chain in enumerate(chains) for _ in chain.targets]),
            target_position=torch.tensor([position for chain in chains for position, _ in chain.targets]),
            target_length=torch.tensor([len(tokens[target]) for target in targets]),
            said=said,
            said_after=said_after,
            chains=len(chains),
        )
        return map_tensors(batch, Tensor.pin_memory) if self.device.type == "cuda" else batch

    def send(self, batch: Batch) -> Batch:
        return map_tensors(batch, lambda tensor: tensor.to(self.device, non_blocking=True))


def make_buckets(sentences: list[list[int]], bucket_cost: int) -> list[Bucket]:
    lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
    order = np.argsort(lengths, kind="stable")
    buckets = []
    for start, end in _cheapest_cuts(lengths[order], bucket_cost):
        rows = order[start:end]
        real = np.arange(lengths[rows[-1]]) < lengths[rows, None]
        tokens = np.full(real.shape, PAD, dtype=np.int64)
        tokens[real] = [token for row in rows for token in sentences[row]]
        arrays = tokens.T.copy(), lengths[rows], rows, np.flatnonzero(real)
        buckets.append(Bucket(*map(torch.from_numpy, arrays)))
    return buckets


def _cheapest_cuts(sorted_lengths: np.ndarray, bucket_cost: int) -> list[tuple[int, int]]:
    """The runs of sentences for which padded tokens plus the cost of the buckets is least."""
    lengths, counts = np.unique(sorted_lengths, return_counts=True)
    edges = np.append(0, np.cumsum(counts))
    costs, previous = np.zeros(len(edges)), [0]
    for end, length in enumerate(lengths, 1):
        options = costs[:end] + (edges[end] - edges[:end]) * length + bucket_cost
        previous.append(int(options.argmin()))
        costs[end] = options[previous[end]]
    runs, end = [], len(lengths)
    while end:
        runs.append((int(edges[previous[end]]), int(edges[end])))
        end = previous[end]
    return runs[::-1]


def _grid(sizes: list[int], buckets: list[Bucket]) -> Tensor:
    # Places past a context's end point at sentence 0. The document LSTM runs one way, so they harm nothing.
    filled = np.arange(max(1, *sizes)) < np.array(sizes)[:, None]
    grid = np.zeros(filled.shape, dtype=np.int64)
    grid[filled] = np.argsort(np.concatenate([bucket.rows.numpy() for bucket in buckets]))[: sum(sizes)]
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
