"""The paper's discriminative baselines: equation 9, with and without attention, and against a generator."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.base import Ranker, WithEmbedding
from model.networks.hierarchical import HierarchicalEncoder, HierarchicalNetwork, attend
from model.networks.noise import draw, gumbel
from model.settings import NetworkSettings
from model.tokenizer import END, START

MARGIN = 0.15
FORGED_TOKENS = 16


def hinge(true: Tensor, false: Tensor) -> Tensor:
    return (MARGIN - true + false).relu().sum()


class Discriminator(WithEmbedding, Ranker):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.encoder = HierarchicalEncoder(settings)
        self.projection = nn.Linear(2 * settings.sentence_hidden, settings.hidden, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.compare(batch, self.memory(batch), self.targets(batch))

    def memory(self, batch: Batch) -> Tensor:
        return self.encoder(batch, self.embed_buckets(batch.contexts))

    def targets(self, batch: Batch) -> Tensor:
        vectors = self.encoder.sentences(batch.targets, self.embed_buckets(batch.targets))
        return vectors.index_select(0, batch.target_order)

    def compare(self, batch: Batch, memory: Tensor, sentences: Tensor) -> Tensor:
        # Unscaled, the product starts where the sigmoid is flat, and nothing is learned.
        endings = self.projection(sentences)[:, None] * self.settings.hidden**-0.5
        memory = memory.index_select(0, batch.target_chain)
        contexts = attend(endings, memory, batch.target_position, self.settings.attention) @ memory
        return (contexts * endings).sum((1, 2)).float().sigmoid()

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        scores = self(batch).view(-1, 1 + negatives)
        false_targets = batch.whole.pairs // (1 + negatives) * negatives
        return hinge(scores[:, :1], scores[:, 1:]) / false_targets


class Adversarial(Discriminator):
    """Its false endings come from a generator, which learns both to imitate true ones and to fool it."""

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.generator = HierarchicalNetwork(replace(settings, repeat_bonus=False), vocab_size)
        self.generator.token_scorer.requires_grad = self.generator.target_scorer.requires_grad = False

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        target_keys = torch.cat([bucket.keys for bucket in batch.targets]).index_select(0, batch.target_order)
        reading_keys, *writing_keys = draw(target_keys, 1 + FORGED_TOKENS, "forging").T
        forged = self.forge(batch, writing_keys)
        # The same value with the opposite gradient: what the discriminator minimises, the generator maximises.
        forged = 2 * forged.detach() - forged
        lengths = (forged[:-1, :, END].detach().cumsum(0) < 0.5).sum(0) + 1
        false = self.encoder.pool(forged @ self.embedding * self.settings.embedding**0.5, lengths, reading_keys)
        memory, decoded = self.memory(batch), self.generator(batch)
        detection = hinge(self.compare(batch, memory, self.targets(batch)), self.compare(batch, memory, false))
        imitation, _ = self.generator.token_loss(decoded, torch.ones_like(decoded.tokens, dtype=self.embedding.dtype))
        return detection / batch.whole.pairs + imitation / batch.whole.tokens

    def forge(self, batch: Batch, keys_by_time: list[Tensor]) -> Tensor:
        """[time, targets, pieces]: one-hot samples, with the straight-through gradient of a Gumbel softmax."""
        generator = self.generator
        memory = generator.encode(batch).index_select(0, batch.target_chain)
        vectors, carried, samples = generator.embedding[START].expand(batch.pairs, -1), None, []
        for keys in keys_by_time:
            states, carried = generator.decoder.resume(vectors[None] * self.settings.embedding**0.5, carried, keys)
            logits = generator.logits(generator.join(states.transpose(0, 1), memory, batch.target_position)[:, 0])
            chances = (logits + gumbel(keys, logits.shape[1])).softmax(-1)
            chosen = chances.argmax(-1)
            samples.append(torch.zeros_like(chances).scatter_(1, chosen[:, None], 1.0) - chances.detach() + chances)
            vectors = generator.embedding.index_select(0, chosen)
        return torch.stack(samples)
