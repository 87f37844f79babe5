"""Measures perplexity, bits per byte and context gain on a fixed held-out sample, and keeps the best weights."""

import hashlib
import json
import math
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import torch

from common import files
from common.events import note
from model.data.batches import Batch, Batcher
from model.data.chains import Chain
from model.folder import BEST_RECORD_FILE, WEIGHTS_FILE
from model.networks.base import Generative, WrappedLm
from model.training.background import BackgroundWriter

BATCH_CHAINS = 32
# The context gain is measured on contexts of at most this many sentences, the length of a Story Cloze context.
GAIN_CONTEXT_SENTENCES = 4
# The loss is capped at this value, because math.exp overflows a little above it.
MAX_LOG_PERPLEXITY = 700
ID_LENGTH = 12


class HeldoutSet:
    """A fixed sample of held-out chains (runs of consecutive sentences).

    The context gain is the loss per token given another chain's context, minus the loss given the true context.
    """

    def __init__(
        self, chains: list[Chain], training_chains: list[Chain], batcher: Batcher, batch_chains: int = BATCH_CHAINS
    ) -> None:
        """If fewer than two held-out chains have a context, the context gain is measured on `training_chains`."""
        self._batcher = batcher
        self._batch_chains = batch_chains
        self._batches = self._batched(chains)
        # Count one extra byte per sentence, for the space or line end that the END token represents.
        self._bytes = sum(len(target.encode()) + 1 for chain in chains for _, target in chain.targets)
        gain_chains = _with_short_contexts(chains)
        if len(gain_chains) < 2:
            gain_chains = _with_short_contexts(training_chains)
        self._true_context_batches = self._batched(gain_chains)
        donors = gain_chains[1:] + gain_chains[:1]
        self._wrong_context_batches = self._batched(list(map(_with_context_of, gain_chains, donors)))

    def _batched(self, chains: list[Chain]) -> list[Batch]:
        size = self._batch_chains
        return [self._batcher(chains[i : i + size]) for i in range(0, len(chains), size)]

    def measure(self, network: torch.nn.Module) -> dict[str, float]:
        if not isinstance(network, Generative | WrappedLm):
            return {}
        network.eval()
        metrics = {}
        if self._batches:
            nats = self._total_loss(network, self._batches, repeat_bonus=True)
            metrics["perplexity"] = math.exp(min(nats / _tokens(self._batches), MAX_LOG_PERPLEXITY))
            metrics["bits_per_byte"] = nats / math.log(2) / self._bytes
        # A pretrained model is known to use its context, so skip the two extra passes that measure the gain.
        if self._true_context_batches and isinstance(network, Generative):
            # The repeat bonus raises the logits of tokens that occur in the context. It is left out, because it would
            # show a gain even if the encoder ignored the context.
            true_context_loss = self._total_loss(network, self._true_context_batches, repeat_bonus=False)
            wrong_context_loss = self._total_loss(network, self._wrong_context_batches, repeat_bonus=False)
            metrics["context_gain"] = (wrong_context_loss - true_context_loss) / _tokens(self._true_context_batches)
        network.train()
        return metrics

    @torch.no_grad()
    def _total_loss(self, network: Generative | WrappedLm, batches: list[Batch], repeat_bonus: bool) -> float:
        if isinstance(network, WrappedLm):
            return sum(torch.stack([network.total_loss(self._batcher.send(batch)) for batch in batches]).tolist())
        losses = []
        for batch in batches:
            decoded = network(self._batcher.send(batch), repeat_bonus=repeat_bonus)
            losses.append(network.token_loss(decoded, torch.ones_like(decoded.tokens).float())[0])
        return sum(torch.stack(losses).tolist())


def heldout_ids(chains: list[Chain], batcher: Batcher) -> dict[str, str]:
    """Returns hashes that show whether two training runs' held-out metrics can be compared.

    Bits per byte are comparable if `heldout_text_id` is equal: it covers the sample and the truncation limit.
    Perplexities are comparable if `heldout_id` is equal: it also covers the tokenizer.
    """
    text_id = _short_hash([chains, batcher.max_tokens])
    return {"heldout_id": _short_hash([text_id, batcher.tokenizer.digest]), "heldout_text_id": text_id}


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:ID_LENGTH]


def _tokens(batches: list[Batch]) -> int:
    return sum(batch.tokens for batch in batches)


def _with_short_contexts(chains: list[Chain]) -> list[Chain]:
    limit = GAIN_CONTEXT_SENTENCES
    shortened = []
    for context, targets in chains:
        if kept := [(position, text) for position, text in targets if 0 < position <= limit]:
            shortened.append(Chain(context[:limit], kept))
    return shortened


def _with_context_of(chain: Chain, donor: Chain) -> Chain:
    return Chain(list(islice(cycle(donor.context), len(chain.context))), chain.targets)


class BestWeights:
    """Keeps the weights with the lowest held-out perplexity, in a separate model folder."""

    def __init__(self, folder: str, save: Callable[[str], None], writer: BackgroundWriter) -> None:
        self.folder = folder
        self._url = f"{folder}/{BEST_RECORD_FILE}"
        self._save = save
        self._writer = writer
        self.step = 0
        self.perplexity = math.inf
        if files.exists(self._url):
            record = files.read_json(self._url)
            self.step = record["step"]
            self.perplexity = record["perplexity"]

    def update(self, step: int, perplexity: float) -> None:
        if perplexity < self.perplexity:
            self.step = step
            self.perplexity = perplexity
            self._writer.submit(partial(self._upload, self._snapshot(), {"step": step, "perplexity": perplexity}))

    def _snapshot(self) -> dict[str, bytes]:
        """Returns the model folder's files by name.

        Read the files here, and not in the background thread. Any file that is opened while a user's network runs is
        recorded as an input of that network.
        """
        with tempfile.TemporaryDirectory() as folder:
            self._save(folder)
            return {name: files.read_bytes(f"{folder}/{name}") for name in files.listing(folder)}

    def _upload(self, snapshot: dict[str, bytes], record: dict[str, float]) -> None:
        for name, data in snapshot.items():
            files.write_bytes(f"{self.folder}/{name}", data)
        files.write_json(self._url, record | {"weights_sha256": hashlib.sha256(snapshot[WEIGHTS_FILE]).hexdigest()})

    def report_if_best_is_not_last(self, step: int) -> None:
        if self.step not in (0, step):
            note(
                f"held-out perplexity was lowest at step {self.step} ({self.perplexity:.1f}); "
                f"those weights are in {self.folder}"
            )
