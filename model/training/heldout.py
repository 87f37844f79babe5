"""Measures perplexity and bits per byte on a fixed held-out sample, and keeps the best weights."""

import math
from collections.abc import Callable

import torch

from common import files
from common.events import note
from model.data.batches import Batcher
from model.data.chains import Chain
from model.folder import BEST_RECORD_FILE, weights_digest
from model.networks.base import Generative

BATCH_CHAINS = 32


class HeldoutSet:
    def __init__(self, chains: list[Chain], batcher: Batcher) -> None:
        self.batcher = batcher
        self.batches = [batcher(chains[i : i + BATCH_CHAINS]) for i in range(0, len(chains), BATCH_CHAINS)]
        # A space or line end follows each sentence, and the END token stands for it.
        self.bytes = sum(len(target.encode()) + 1 for chain in chains for _, target in chain.targets)

    @torch.no_grad()
    def measure(self, network: torch.nn.Module) -> dict[str, float]:
        if not self.batches or not isinstance(network, Generative):
            return {}
        network.eval()
        losses = []
        for batch in self.batches:
            decoded = network(self.batcher.send(batch))
            losses.append(network.token_loss(decoded, torch.ones_like(decoded.tokens).float())[0])
        network.train()
        nats = sum(torch.stack(losses).tolist())
        tokens = sum(batch.tokens for batch in self.batches)
        return {
            "perplexity": math.exp(min(nats / tokens, 700)),
            "bits_per_byte": nats / math.log(2) / self.bytes,
        }


class BestWeights:
    """Keeps the weights with the lowest held-out perplexity, as a model folder of their own."""

    def __init__(self, folder: str, save: Callable[[str], None]) -> None:
        self.folder, self._save, self._url = folder, save, f"{folder}/{BEST_RECORD_FILE}"
        self.step, self.perplexity = 0, math.inf
        if files.exists(self._url):
            record = files.read_json(self._url)
            self.step, self.perplexity = record["step"], record["perplexity"]

    def update(self, step: int, perplexity: float) -> None:
        if perplexity < self.perplexity:
            self.step, self.perplexity = step, perplexity
            self._save(self.folder)
            digest = weights_digest(self.folder)
            files.write_json(self._url, {"step": step, "perplexity": perplexity, "weights_sha256": digest})

    def report_if_earlier(self, step: int) -> None:
        if self.step not in (0, step):
            note(
                f"held-out perplexity was lowest at step {self.step} ({self.perplexity:.1f}); "
                f"those weights are in {self.folder}"
            )
