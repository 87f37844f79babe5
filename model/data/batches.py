"""Converts a training step's text to tensors. All indices are computed here, so the host never waits for the device.

A chain is a run of consecutive sentences, and a target is a sentence to predict from the sentences before it. A batch
holds each sentence once as context and once as a target, in buckets of similar length. Index tensors give each
sentence's chain, and the number of context sentences that each target sees. For a flat (non-hierarchical) network, the
batch also holds each chain as one token sequence.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from model.data.chains import Chain
from model.tokenizer import NO_LIMIT, PAD, Tokenizer

Nested = TypeVar("Nested")
TokensByText = dict[str, list[int]]

# The cost of an additional bucket, measured in padded tokens. Each bucket needs a separate LSTM call, and each time
# step of a call reads all the LSTM's weights, however few sentences the bucket holds.
CPU_BUCKET_COST = 80
GPU_BUCKET_COST = 20_000


@dataclass(frozen=True)
class Bucket:
    """Holds sentences of similar length. A real token is one that is not padding."""

    tokens: Tensor  # [time, sentences], padded
    lengths: Tensor  # [sentences]
    rows: Tensor  # [sentences]: each sentence's index in the batch
    real: Tensor  # the indices of the real tokens in the flattened [sentences, time] layout
    keys: Tensor  # [sentences]: the seed of each sentence's dropout masks

    def unpad(self, states: Tensor) -> Tensor:
        """Converts `states` from [time, sentences, width] to [real tokens, width], ordered by sentence."""
        return states.transpose(0, 1).flatten(0, 1).index_select(0, self.real)


@dataclass(frozen=True)
class Sequences:
    """Holds each chain as one token sequence. `ends` and `before` index the real tokens of all buckets, in order."""

    buckets: list[Bucket]
    ends: Tensor  # [chains, 1 + sentences]: the last token of each prefix of the context
    # The remaining tensors have one entry for each token of each target.
    before: Tensor  # the index of the preceding token
    tokens: Tensor  # the token id
    target: Tensor  # the index of the token's target
    token_index: Tensor  # the token's index within its target


@dataclass(frozen=True)
class GlobalBatch:
    """Holds the totals of an optimizer step, so that its micro-batches' losses add up to the step's loss."""

    pairs: int
    tokens: int


@dataclass(frozen=True)
class Candidates:
    """Holds a step's distinct targets that follow the same number of sentences. Each is a negative for the others."""

    sentences: Bucket
    targets: Tensor  # the indices of the micro-batch's targets that follow that number of sentences
    labels: Tensor  # the index in `sentences` of each of those targets


# Maps a number of context sentences to the step's distinct targets at that position, and to each text's index there.
CandidatePools = dict[int, tuple[Bucket, dict[str, int]]]


@dataclass(frozen=True)
class Batch:
    contexts: list[Bucket]
    # [longest context, chains]: the index of each context sentence in the concatenation of the `contexts` buckets.
    grid: Tensor
    targets: list[Bucket]
    target_order: Tensor  # [targets]: the index of each target in the concatenation of the `targets` buckets
    target_chain: Tensor  # [targets]
    target_position: Tensor  # [targets]: how many context sentences each target sees
    target_length: Tensor  # [targets]
    # [chains, tokens]: a context's distinct token ids, and the index of the sentence in which each first occurs.
    context_token_ids: Tensor
    first_sentence: Tensor
    chains: int
    chain_keys: Tensor  # [chains]: the seed of each chain's dropout masks
    sequences: Sequences | None
    global_batch: GlobalBatch
    # Empty unless the network uses in-batch negatives.
    candidates: list[Candidates]

    @property
    def pairs(self) -> int:
        return len(self.target_chain)

    @property
    def tokens(self) -> int:
        return sum(len(bucket.real) for bucket in self.targets)


def map_tensors(value: Nested, function: Callable[[Tensor], Tensor]) -> Nested:
    result: Any = value
    if isinstance(value, Tensor):
        result = function(value)
    elif isinstance(value, list):
        result = [map_tensors(item, function) for item in value]
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **{f.name: map_tensors(getattr(value, f.name), function) for f in fields(value)})
    return result


@dataclass(frozen=True)
class Batcher:
    """Tokenises chains and collates them into batches."""

    tokenizer: Tokenizer
    max_tokens: int
    device: torch.device
    bucket_cost: int | None = None
    flat: bool = False
    with_candidates: bool = False
    with_context_tokens: bool = True

    def __call__(self, chains: Sequence[Chain]) -> Batch:
        batch = self.micro_batches(chains, seed=0)[0]
        assert batch
        return batch

    def micro_batches(
        self, chains: Sequence[Chain], seed: int, accumulation: int = 1, rank: int = 0, world_size: int = 1
    ) -> dict[int, Batch | None]:
        """Returns this rank's micro-batches of a step, keyed by their index across all ranks. An empty one is None.

        A batch stays in CPU memory until `send` is called. The memory is pinned if the device is a GPU.
        """
        distinct = list(dict.fromkeys(["", *(sentence for chain in chains for sentence in chain.sentences)]))
        tokens = dict(zip(distinct, self.tokenizer.encode(distinct, self.max_tokens), strict=True))
        targets = [tokens[target] for chain in chains for _, target in chain.targets]
        global_batch = GlobalBatch(len(targets), sum(map(len, targets)))
        pools = _candidate_pools(chains, tokens, seed + 1) if self.with_candidates else {}
        groups = split_by_tokens(list(chains), tokens, accumulation * world_size)
        indices = range(rank, len(groups), world_size)
        return {i: self._batch(groups[i], tokens, global_batch, pools, seed) if groups[i] else None for i in indices}

    @property
    def _effective_bucket_cost(self) -> int:
        return self.bucket_cost or (GPU_BUCKET_COST if self.device.type == "cuda" else CPU_BUCKET_COST)

    def _batch(
        self, chains: list[Chain], tokens: TokensByText, global_batch: GlobalBatch, pools: CandidatePools, seed: int
    ) -> Batch:
        stories = [[tokens[sentence] for sentence in chain.context] for chain in chains]
        # DDP requires every process to use every weight, so the encoder always gets at least one sentence.
        contexts = [sentence for story in stories for sentence in story] or [tokens[""]]
        targets = [tokens[target] for chain in chains for _, target in chain.targets]
        bucket_cost = self._effective_bucket_cost
        # Use two seeds, so that a sentence gets one dropout mask as context and another as a target.
        context_buckets = make_buckets(contexts, bucket_cost, seed)
        target_buckets = make_buckets(targets, bucket_cost, seed + 1)
        token_ids, first_sentence = _context_tokens(stories if self.with_context_tokens else [[]] * len(stories))
        batch = Batch(
            contexts=context_buckets,
            grid=_grid([len(story) for story in stories], context_buckets),
            targets=target_buckets,
            target_order=torch.from_numpy(_bucket_order(target_buckets)),
            target_chain=torch.tensor([i for i, chain in enumerate(chains) for _ in chain.targets]),
            target_position=torch.tensor([position for chain in chains for position, _ in chain.targets]),
            target_length=torch.tensor([len(target) for target in targets]),
            context_token_ids=token_ids,
            first_sentence=first_sentence,
            chains=len(chains),
            chain_keys=torch.from_numpy(_rng_keys(map(itertools.chain.from_iterable, stories), seed + 2)),
            sequences=_make_sequences(chains, tokens, self.tokenizer.start, bucket_cost, seed) if self.flat else None,
            global_batch=global_batch,
            candidates=_candidates_of(chains, pools),
        )
        return map_tensors(batch, Tensor.pin_memory) if self.device.type == "cuda" else batch

    def send(self, batch: Batch) -> Batch:
        return map_tensors(batch, lambda tensor: tensor.to(self.device, non_blocking=True))


def split_by_tokens(chains: list[Chain], tokens: TokensByText, count: int) -> list[list[Chain]]:
    """Returns `count` groups of chains. From longest to shortest, each chain joins the group with the fewest tokens."""
    if count == 1:
        return [chains]
    sizes = [sum(len(tokens[sentence]) for sentence in chain.sentences) for chain in chains]
    groups: list[list[Chain]] = [[] for _ in range(count)]
    loads = [(0, group_index) for group_index in range(count)]
    for size, chain in sorted(zip(sizes, chains, strict=True), reverse=True):
        load, group_index = loads[0]
        groups[group_index].append(chain)
        heapq.heapreplace(loads, (load + size, group_index))
    return groups


def _rng_keys(texts: Iterable[Iterable[int]], seed: int) -> np.ndarray:
    """Returns an odd 32-bit RNG key for each text.

    Every process computes the same keys, because Python does not randomise the hash of integers.
    """
    return np.array([hash((seed, *tokens)) for tokens in texts]).astype(np.int32) | 1


def make_buckets(sentences: list[list[int]], bucket_cost: int, seed: int = 0) -> list[Bucket]:
    """Groups tokenised sentences by length, and pads each group."""
    lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
    order = np.argsort(lengths, kind="stable")
    buckets = []
    for start, end in _bucket_boundaries(lengths[order], bucket_cost):
        rows = order[start:end]
        is_real = np.arange(lengths[rows[-1]]) < lengths[rows, None]
        tokens = np.full(is_real.shape, PAD, dtype=np.int64)
        members = [sentences[row] for row in rows.tolist()]
        tokens[is_real] = np.fromiter(itertools.chain.from_iterable(members), np.int64)
        arrays = tokens.T.copy(), lengths[rows], rows, np.flatnonzero(is_real), _rng_keys(members, seed)
        buckets.append(Bucket(*map(torch.from_numpy, arrays)))
    return buckets


def _bucket_boundaries(sorted_lengths: np.ndarray, bucket_cost: int) -> list[tuple[int, int]]:
    """Returns the (start, end) of each bucket, minimising the padded tokens plus the cost of the buckets."""
    if len(sorted_lengths) and (sorted_lengths[-1] - sorted_lengths).sum() < bucket_cost:
        return [(0, len(sorted_lengths))]  # No split could save as much as it costs.
    lengths, counts = np.unique(sorted_lengths, return_counts=True)
    edges = np.append(0, np.cumsum(counts))
    # Dynamic programming: costs[n] is the lowest cost of the first n distinct lengths, and previous[n] is where the
    # last bucket of that solution starts.
    costs = np.zeros(len(edges))
    previous = [0]
    for end, length in enumerate(lengths, 1):
        candidate_costs = costs[:end] + (edges[end] - edges[:end]) * length + bucket_cost
        previous.append(int(candidate_costs.argmin()))
        costs[end] = candidate_costs[previous[end]]
    boundaries = []
    end = len(lengths)
    while end:
        boundaries.append((int(edges[previous[end]]), int(edges[end])))
        end = previous[end]
    return boundaries[::-1]


def _bucket_order(buckets: list[Bucket]) -> np.ndarray:
    """Returns each sentence's index in the concatenation of the buckets."""
    return np.argsort(np.concatenate([bucket.rows.numpy() for bucket in buckets]))


def _grid(sizes: list[int], buckets: list[Bucket]) -> Tensor:
    """Returns `Batch.grid`, given the number of sentences in each chain's context."""
    # Slots past a context's end point at sentence 0. The document LSTM is unidirectional, so they have no effect.
    filled = np.arange(max(1, *sizes)) < np.array(sizes)[:, None]
    grid = np.zeros(filled.shape, dtype=np.int64)
    grid[filled] = _bucket_order(buckets)[: sum(sizes)]
    return torch.from_numpy(grid.T.copy())


def _context_tokens(contexts: list[list[list[int]]]) -> tuple[Tensor, Tensor]:
    """Returns each context's distinct token ids, without END, and the sentence in which each token first occurs."""
    first_seen = [
        {token: number for number in reversed(range(len(context))) for token in context[number][:-1]}
        for context in contexts
    ]
    ids = np.full((len(first_seen), max(1, *map(len, first_seen))), PAD, dtype=np.int64)
    # Padding gets a sentence index past the end of the longest context, so that no target sees the padding.
    sentences = np.full(ids.shape, max(map(len, contexts)), dtype=np.int64)
    for row, first in enumerate(first_seen):
        ids[row, : len(first)] = list(first)
        sentences[row, : len(first)] = list(first.values())
    return torch.from_numpy(ids), torch.from_numpy(sentences)


def _candidate_pools(chains: Sequence[Chain], tokens: TokensByText, seed: int) -> CandidatePools:
    texts_by_position = defaultdict(list)
    for position, text in dict.fromkeys(target for chain in chains for target in chain.targets):
        texts_by_position[position].append(text)
    pools = {}
    for position, texts in texts_by_position.items():
        (bucket,) = make_buckets([tokens[text] for text in texts], bucket_cost=NO_LIMIT, seed=seed)
        pools[position] = bucket, {texts[row]: index for index, row in enumerate(bucket.rows.tolist())}
    return pools


def _candidates_of(chains: list[Chain], pools: CandidatePools) -> list[Candidates]:
    targets = [target for chain in chains for target in chain.targets]
    candidates = []
    for pool_position, (bucket, index_of) in pools.items():
        labels = {
            number: index_of[text] for number, (position, text) in enumerate(targets) if position == pool_position
        }
        if labels:
            candidates.append(Candidates(bucket, torch.tensor(list(labels)), torch.tensor(list(labels.values()))))
    return candidates


def _make_sequences(
    chains: Sequence[Chain], tokens: TokensByText, start: int, bucket_cost: int, seed: int
) -> Sequences:
    """Returns a sequence for each chain, and another for each alternative target, such as a second ending."""
    sequences = [list(chain.context) for chain in chains]
    targets: list[tuple[int, int]] = []
    for chain_index, chain in enumerate(chains):
        for position, text in chain.targets:
            if position == len(sequences[chain_index]):
                sequences[chain_index].append(text)
            if sequences[chain_index][position] == text:
                targets.append((chain_index, position))
            else:
                targets.append((len(sequences), position))
                sequences.append([*chain.context[:position], text])

    token_ids = [[start, *(token for sentence in story for token in tokens[sentence])] for story in sequences]
    buckets = make_buckets(token_ids, bucket_cost, seed)
    lengths = torch.cat([bucket.lengths for bucket in buckets])
    offsets = np.append(0, lengths.cumsum(0))[_bucket_order(buckets)]
    # For each sequence, the index of its start token and of each sentence's last token.
    boundaries = [
        np.cumsum([first, *(len(tokens[text]) for text in story)])
        for first, story in zip(offsets, sequences, strict=True)
    ]
    prefix_count = 1 + max(len(chain.context) for chain in chains)
    ends = np.stack(
        [story_boundaries.take(range(prefix_count), mode="clip") for story_boundaries in boundaries[: len(chains)]]
    )
    rows = [
        (boundaries[sequence][position] + token_index, token, target, token_index)
        for target, (sequence, position) in enumerate(targets)
        for token_index, token in enumerate(tokens[sequences[sequence][position]])
    ]
    columns = torch.from_numpy(np.array(rows).T.copy())
    return Sequences(buckets, torch.from_numpy(ends), *columns)
