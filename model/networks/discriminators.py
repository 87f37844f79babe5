"""Implements the paper's discriminative baselines: equation 9 with or without attention, and an adversarial variant.

A discriminator scores how well a target sentence follows its context. It is trained to score the true target above
negatives, which are wrong sentences. `memory` holds the encoder's state after each context sentence.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.base import Ranker, WithEmbedding
from model.networks.hierarchical import HierarchicalEncoder, HierarchicalNetwork, attend
from model.networks.layers import LstmState
from model.networks.stateless_rng import gumbel, random_bits
from model.settings import NetworkSettings
from model.tokenizer import END, START

# The margin of the hinge loss.
MARGIN = 0.15
# The maximum length of a generated negative.
NEGATIVE_TOKENS = 16


def hinge(positive: Tensor, negative: Tensor) -> Tensor:
    return (MARGIN - positive + negative).relu().sum()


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
        """Returns a score between 0 and 1 for each target, given its sentence vector in `sentences`."""
        # Scale by 1/sqrt(hidden). Otherwise the sigmoid is saturated at initialisation and the network does not learn.
        endings = self.projection(sentences)[:, None] * self.settings.hidden**-0.5
        memory = memory.index_select(0, batch.target_chain)
        contexts = attend(endings, memory, batch.target_position, self.settings.attention) @ memory
        return (contexts * endings).sum((1, 2)).float().sigmoid()

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        scores = self(batch).view(-1, 1 + negatives)
        negative_count = batch.global_batch.pairs // (1 + negatives) * negatives
        return hinge(scores[:, :1], scores[:, 1:]) / negative_count


class Adversarial(Discriminator):
    """Takes its negatives from a generator, which learns both to imitate true endings and to fool the discriminator."""

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.generator = HierarchicalNetwork(replace(settings, repeat_bonus=False, bag_of_words=0.0), vocab_size)
        self.generator.token_scorer.requires_grad = False
        self.generator.target_scorer.requires_grad = False

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        target_keys = torch.cat([bucket.keys for bucket in batch.targets]).index_select(0, batch.target_order)
        encoder_keys, *sampling_keys = random_bits(target_keys, 1 + NEGATIVE_TOKENS, "forging").T
        samples = self.sample_negatives(batch, sampling_keys)
        # Gradient reversal: the values are unchanged, but the generator maximises the discriminator's loss.
        samples = 2 * samples.detach() - samples
        # A sample ends at its first END token.
        lengths = (samples[:-1, :, END].detach().cumsum(0) < 0.5).sum(0) + 1
        embedded_samples = samples @ self.embedding * self.settings.embedding**0.5
        negative_vectors = self.encoder.pool(embedded_samples, lengths, encoder_keys)
        memory = self.memory(batch)
        decoded = self.generator(batch)
        discriminator_loss = hinge(
            self.compare(batch, memory, self.targets(batch)), self.compare(batch, memory, negative_vectors)
        )
        generator_nll, _ = self.generator.token_loss(
            decoded, torch.ones_like(decoded.tokens, dtype=self.embedding.dtype)
        )
        return discriminator_loss / batch.global_batch.pairs + generator_nll / batch.global_batch.tokens

    def sample_negatives(self, batch: Batch, keys_by_time: list[Tensor]) -> Tensor:
        """Returns one-hot samples [time, targets, vocabulary], with a straight-through Gumbel-softmax gradient."""
        generator = self.generator
        memory = generator.encode(batch).index_select(0, batch.target_chain)
        vectors = generator.embedding[START].expand(batch.pairs, -1)
        lstm_state: list[LstmState] | None = None
        samples = []
        for keys in keys_by_time:
            states, lstm_state = generator.decoder.forward_with_state(
                vectors[None] * self.settings.embedding**0.5, lstm_state, keys
            )
            logits = generator.logits(generator.join(states.transpose(0, 1), memory, batch.target_position)[:, 0])
            probabilities = (logits + gumbel(keys, logits.shape[1])).softmax(-1)
            chosen = probabilities.argmax(-1)
            one_hot = torch.zeros_like(probabilities).scatter_(1, chosen[:, None], 1.0)
            samples.append(one_hot - probabilities.detach() + probabilities)
            vectors = generator.embedding.index_select(0, chosen)
        return torch.stack(samples)
