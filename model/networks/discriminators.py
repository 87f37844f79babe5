"""The paper's discriminative baselines: equation 9, with and without attention, and against a generator."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch
from model.networks.base import Ranker
from model.networks.encoder import HierarchicalEncoder, attend
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import NetworkSettings
from model.tokenizer import END, START

MARGIN = 0.15
FORGED_TOKENS = 16


def hinge(true: Tensor, false: Tensor) -> Tensor:
    return (MARGIN - true + false).relu().mean()


class Discriminator(Ranker):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.encoder = HierarchicalEncoder(settings)
        self.projection = nn.Linear(2 * settings.sentence_hidden, settings.hidden, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.compare(batch, self.memory(batch), self.targets(batch))

    def memory(self, batch: Batch) -> Tensor:
        return self.encoder(batch, self.embed([bucket.tokens for bucket in batch.contexts]))

    def targets(self, batch: Batch) -> Tensor:
        vectors = self.encoder.sentences(batch.targets, self.embed([bucket.tokens for bucket in batch.targets]))
        return vectors.index_select(0, batch.target_order)

    def compare(self, batch: Batch, memory: Tensor, sentences: Tensor) -> Tensor:
        # Unscaled, the product starts where the sigmoid is flat, and nothing is learned.
        endings = self.projection(sentences)[:, None] * self.settings.hidden**-0.5
        memory = memory.index_select(0, batch.target_chain)
        contexts = attend(endings, memory, batch.target_position, self.settings.attention) @ memory
        return (contexts * endings).sum((1, 2)).float().sigmoid()

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        scores = self(batch).view(-1, 1 + negatives)
        return hinge(scores[:, :1], scores[:, 1:])


class Adversarial(Discriminator):
    """Its false endings come from a generator, which learns both to imitate true ones and to fool it."""

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.generator = HierarchicalNetwork(replace(settings, repeat_bonus=False), vocab_size)
        self.generator.token_scorer.requires_grad = self.generator.target_scorer.requires_grad = False

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        forged = self.forge(batch)
        # The same value with the opposite gradient: what the discriminator minimises, the generator maximises.
        forged = 2 * forged.detach() - forged
        lengths = (forged[:-1, :, END].detach().cumsum(0) < 0.5).sum(0) + 1
        false = self.encoder.pool(forged @ self.embedding * self.settings.embedding**0.5, lengths)
        memory, decoded = self.memory(batch), self.generator(batch)
        imitation, _ = self.generator.token_loss(decoded, torch.ones_like(decoded.tokens).float() / batch.tokens)
        return hinge(self.compare(batch, memory, self.targets(batch)), self.compare(batch, memory, false)) + imitation

    def forge(self, batch: Batch) -> Tensor:
        """[time, targets, pieces]: one-hot samples, with the straight-through gradient of a Gumbel softmax."""
        generator = self.generator
        memory = generator.encode(batch).index_select(0, batch.target_chain)
        vectors, carried, samples = generator.embedding[START].expand(batch.pairs, -1), None, []
        for _ in range(FORGED_TOKENS):
            states, carried = generator.decoder.resume(vectors[None] * self.settings.embedding**0.5, carried)
            logits = generator.logits(generator.join(states.transpose(0, 1), memory, batch.target_position)[:, 0])
            samples.append(functional.gumbel_softmax(logits.float(), hard=True))
            vectors = generator.embedding[samples[-1].argmax(-1)]
        return torch.stack(samples)
