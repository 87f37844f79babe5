"""Loads training steps from shards of (context, target) pairs.

1. Each source is an endless, shuffled stream of chains (`chains.py`). A chain is a run of consecutive sentences,
   together with the pairs that those sentences form.
2. A step draws chains until it holds `batch_pairs` pairs. Sources are drawn in proportion to size times weight.
3. The settings transform the chains: fewer targets, less context, or added negatives.
4. The step is split into micro-batches across the processes. Each micro-batch becomes tensors (`batches.py`).

A step is determined by the seed, the step's number and the streams' positions, all of which a resumed run restores.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from model.data.batches import Batch, Batcher
from model.data.chains import Chain, ChainStream, PairSource, StreamPosition
from model.settings import TrainSettings

PREFETCH_STEPS = 16


@dataclass(frozen=True)
class StepData:
    """Holds this process's micro-batches of one optimizer step. The other fields cover all processes."""

    # Each key is the micro-batch's index among the micro-batches of all processes.
    # A micro-batch is None if the step has too few chains to fill it.
    micro_batches: dict[int, Batch | None]
    chains: list[Chain]
    # For checkpoints: the number of pairs that were sampled, and each stream's position afterwards.
    pairs: int = 0
    positions: dict[str, StreamPosition] = field(default_factory=dict)


class Loader:
    """Yields the data of each training step.

    Every process samples the same chains and keeps only its own micro-batches, so a step's chains do not depend on the
    number of processes.
    """

    def __init__(
        self,
        weights: list[tuple[PairSource, float]],
        batcher: Batcher,
        settings: TrainSettings,
        step: int = 0,
        positions: dict[str, StreamPosition] | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.batcher = batcher
        self.settings = settings
        self.rank = rank
        self.world_size = world_size
        self._streams = [
            ChainStream(source, settings.seed, (positions or {}).get(source.name)) for source, _ in weights
        ]
        cumulative = np.cumsum([source.chains * weight for source, weight in weights])
        self._thresholds = cumulative[:-1] / cumulative[-1]
        self._step = step
        # Steps are sampled in order. Two are collated at once, since tokenising releases the GIL.
        self._sampler = ThreadPoolExecutor(1, "sampler")
        self._collators = ThreadPoolExecutor(2, "collator")
        self._prefetched = deque(self._submit() for _ in range(PREFETCH_STEPS))

    def __next__(self) -> StepData:
        self._prefetched.append(self._submit())
        return self._prefetched.popleft().result()

    def close(self) -> None:
        self._sampler.shutdown(cancel_futures=True)
        self._collators.shutdown(cancel_futures=True)

    def _submit(self) -> Future[StepData]:
        step_number = self._step
        self._step += 1
        sampled = self._sampler.submit(self._sample, step_number)
        return self._collators.submit(self._collate, step_number, sampled)

    def _sample(self, step_number: int) -> StepData:
        """Samples the step's chains. `_collate` fills in the micro-batches later."""
        random = np.random.default_rng([self.settings.seed, step_number])
        sampled = take_chains(self._draw_chains(random), self.settings.batch_pairs)
        return StepData(
            micro_batches={},
            pairs=sum(len(chain.targets) for chain in sampled),
            positions={stream.source.name: stream.position for stream in self._streams},
            chains=transform_chains(sampled, self.settings, random),
        )

    def _draw_chains(self, random: np.random.Generator) -> Iterator[Chain]:
        while True:
            source_index = np.searchsorted(self._thresholds, random.random(), side="right")
            yield next(self._streams[source_index])

    def _collate(self, step_number: int, sampled: Future[StepData]) -> StepData:
        step = sampled.result()
        seed = hash((self.settings.seed, step_number))
        batches = self.batcher.micro_batches(step.chains, seed, self.settings.accumulation, self.rank, self.world_size)
        return replace(step, micro_batches=batches)


def take_chains(chains: Iterator[Chain], pairs: int) -> list[Chain]:
    """Takes whole chains from the iterator until they hold at least `pairs` pairs."""
    taken = []
    while pairs > 0:
        taken.append(next(chains))
        pairs -= len(taken[-1].targets)
    return taken


def transform_chains(chains: list[Chain], settings: TrainSettings, random: np.random.Generator) -> list[Chain]:
    """Applies the settings `endings_only`, `min_context`, `no_context_share`, `max_context` and `negatives`."""
    if settings.endings_only:
        chains = [Chain(chain.context, chain.targets[-1:]) for chain in chains]
    if settings.min_context:
        chains = list(_require_context(chains, settings.min_context))
    # In the selected chains, repeat the last target with an empty context.
    selected = random.random(len(chains)) < settings.no_context_share
    chains = [
        Chain(chain.context, [*chain.targets, (0, chain.targets[-1][1])]) if is_selected else chain
        for chain, is_selected in zip(chains, selected, strict=True)
    ]
    chains = [part for chain in chains for part in _limit_context(chain, settings.max_context)]
    return _with_negatives(chains, settings.negatives, random) if settings.negatives else chains


def _require_context(chains: list[Chain], minimum: int) -> Iterator[Chain]:
    """Drops the targets that follow fewer than `minimum` sentences, and any chain that then has no target."""
    for chain in chains:
        if kept := [(position, text) for position, text in chain.targets if position >= minimum]:
            yield Chain(chain.context, kept)


def _limit_context(chain: Chain, limit: int) -> Iterator[Chain]:
    """Limits each context to `limit` sentences. A target with a longer context moves to a separate chain."""
    if within_limit := [(position, text) for position, text in chain.targets if position <= limit]:
        yield Chain(chain.context[:limit], within_limit)
    for position, text in chain.targets:
        if position > limit:
            yield Chain(chain.context[position - limit : position], [(limit, text)])


def _with_negatives(chains: list[Chain], count: int, random: np.random.Generator) -> list[Chain]:
    """Adds `count` negatives after each target: a random sentence, the target shuffled, or random words."""
    sentences = [text for chain in chains for text in (*chain.context, chain.targets[-1][1])]
    vocabulary = sorted({word for sentence in sentences for word in sentence.split()})

    def negative(text: str) -> str:
        words = text.split()
        kind = random.integers(3)
        if kind == 0:
            return sentences[random.integers(len(sentences))]
        if kind == 1:
            return " ".join(words[i] for i in random.permutation(len(words)))
        return " ".join(vocabulary[i] for i in random.integers(len(vocabulary), size=len(words)))

    def add_negatives(chain: Chain) -> Chain:
        targets = []
        for position, text in chain.targets:
            targets.append((position, text))
            targets += [(position, negative(text)) for _ in range(count)]
        return Chain(chain.context, targets)

    return [add_negatives(chain) for chain in chains]
