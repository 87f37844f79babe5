"""Training batches: mixed from the sources, shared among processes, and made ahead of the model."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from model.data.batches import Batch, Batcher
from model.data.chains import Chain, ChainStream, Position, Source
from model.data.reshaping import reshaped
from model.settings import TrainSettings

STEPS_AHEAD = 16


@dataclass(frozen=True)
class Step:
    """This process's share of one optimizer step. The totals count all processes."""

    # By their number among all the step's passes. None where the step has too few chains to go round.
    passes: dict[int, Batch | None]
    pairs: int
    positions: dict[str, Position]


class Loader:
    """Every process draws the same chains and keeps its share, so their number changes no batch."""

    def __init__(
        self,
        weights: list[tuple[Source, float]],
        batcher: Batcher,
        settings: TrainSettings,
        step: int = 0,
        positions: dict[str, Position] | None = None,
        rank: int = 0,
        world: int = 1,
    ) -> None:
        self.batcher, self.settings, self.rank, self.world = batcher, settings, rank, world
        self._streams = [
            ChainStream(source, settings.seed, (positions or {}).get(source.name)) for source, _ in weights
        ]
        shares = np.cumsum([source.chains * weight for source, weight in weights])
        self._thresholds = shares[:-1] / shares[-1]
        self._step = step
        self._thread = ThreadPoolExecutor(1, "loader")
        self._ahead: deque[Future[Step]] = deque(self._thread.submit(self._make) for _ in range(STEPS_AHEAD))

    def __next__(self) -> Step:
        self._ahead.append(self._thread.submit(self._make))
        return self._ahead.popleft().result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _make(self) -> Step:
        random = np.random.default_rng([self.settings.seed, self._step])
        drawn = self._draw(random)
        chains = reshaped(drawn, self.settings, random)
        self._step += 1
        count = self.world * self.settings.accumulation
        shares = {number: chains[number::count] for number in range(self.rank, count, self.world)}
        return Step(
            passes={number: self.batcher(share) if share else None for number, share in shares.items()},
            pairs=sum(len(chain.targets) for chain in drawn),
            positions={stream.source.name: stream.position for stream in self._streams},
        )

    def _draw(self, random: np.random.Generator) -> list[Chain]:
        chains, pairs = [], 0
        while pairs < self.settings.batch_pairs:
            chain = next(self._streams[np.searchsorted(self._thresholds, random.random(), side="right")])
            chains.append(chain)
            pairs += len(chain.targets)
        return chains
