"""Perplexity and bits per byte on a fixed sample of held-out chains."""

import math

import torch

from model.data.batches import Batcher
from model.data.chains import Chain, ChainStream, Source
from model.networks.hierarchical import HierarchicalNetwork

BATCH_CHAINS = 32


class Heldout:
    def __init__(self, sources: list[Source], pairs: int, batcher: Batcher) -> None:
        total = sum(source.chains for source in sources)
        chains = [chain for source in sources for chain in _sample(source, pairs * source.chains / total)]
        self.batcher = batcher
        self.batches = [batcher(chains[i : i + BATCH_CHAINS]) for i in range(0, len(chains), BATCH_CHAINS)]
        # A space or line end follows each sentence, and the end mark stands for it.
        self.bytes = sum(len(target.encode()) + 1 for chain in chains for _, target in chain.targets)

    @torch.no_grad()
    def measure(self, network: HierarchicalNetwork) -> dict[str, float]:
        if not self.batches:
            return {}
        network.eval()
        nats = 0.0
        for batch in self.batches:
            decoded = network(self.batcher.send(batch))
            nats += network.token_loss(decoded, torch.ones_like(decoded.tokens).float())[0].item()
        network.train()
        tokens = sum(batch.tokens for batch in self.batches)
        return {
            "perplexity": math.exp(min(nats / tokens, 700)),
            "bits_per_byte": nats / math.log(2) / self.bytes,
        }


def _sample(source: Source, pairs: float) -> list[Chain]:
    stream, chains, taken = ChainStream(source, seed=0), [], 0
    while taken < min(pairs, source.pairs):
        chains.append(next(stream))
        taken += len(chains[-1].targets)
    return chains
