"""Implements a dual encoder, which scores an ending by the dot product of a context vector and an ending vector.

Both vectors are computed from sums of word embeddings. The network learns to pick out a context's next sentence from
the sentences at the same position in the step's other stories. Those sentences have the same style as the true one, so
the network can succeed only by using the context.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Bucket, Candidates
from model.networks.base import Ranker, WithEmbedding, in_batch_loss
from model.networks.stateless_rng import dropout
from model.settings import NetworkSettings
from model.tokenizer import END, Tokenizer

CONTEXT_SENTENCES = 4
NEGATIONS = {"n't", "not", "never", "no", "nothing", "nobody", "none", "cannot", "without"}
# The repeat bonus starts at this frequency rank. More frequent words repeat by chance, and get no bonus.
FIRST_RANK_WITH_BONUS = 20


class DualEncoder(WithEmbedding, Ranker):
    is_negation: Tensor
    with_candidates = True
    context_window = CONTEXT_SENTENCES

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        width = settings.embedding
        self.register_buffer("is_negation", torch.zeros(vocab_size, dtype=torch.long))
        # Added to the embedding of each word that follows a negation in its sentence.
        self.negated_embedding = nn.Parameter(torch.zeros_like(self.embedding))
        self.sentence_norm = nn.LayerNorm(width)
        self.context_input = nn.Linear(CONTEXT_SENTENCES * width, settings.hidden)
        self.context_output = nn.Linear(settings.hidden, width)
        self.ending_layers = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    @classmethod
    def create(cls, settings: NetworkSettings, tokenizer: Tokenizer) -> Self:
        network = super().create(settings, tokenizer)
        words = tokenizer.ids_to_tokens(list(range(len(tokenizer))))
        network.is_negation.copy_(torch.tensor([word in NEGATIONS for word in words]))
        return network

    def forward(self, batch: Batch) -> Tensor:
        context_sentences, targets = self.sentences(batch.contexts, batch.targets)
        endings = self.endings(targets).index_select(0, batch.target_order)
        return (self.contexts(batch, context_sentences) * endings).float().sum(1)

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        """Returns the softmax loss. The step's other targets serve as in-batch negatives; `negatives` is ignored."""
        candidate_buckets = ([candidates.sentences] for candidates in batch.candidates)
        context_sentences, *candidate_sentences = self.sentences(batch.contexts, *candidate_buckets)
        contexts = self.contexts(batch, context_sentences)
        logits = []
        for candidates, sentences in zip(batch.candidates, candidate_sentences, strict=True):
            scores = (contexts.index_select(0, candidates.targets) @ self.endings(sentences).T).float()
            if self.settings.repeat_bonus:
                scores = scores + self.repeat_bonus(batch, candidates)
            logits.append(scores)
        return in_batch_loss(batch, logits)

    def sentences(self, *groups: list[Bucket]) -> tuple[Tensor, ...]:
        """Returns the sentence vectors of each group of buckets."""
        # Use one look-up for all buckets, because each look-up allocates a gradient as large as the whole embedding.
        buckets = [bucket for group in groups for bucket in group]
        rows, weights = map(torch.cat, zip(*map(self._rows_and_weights, buckets), strict=True))
        lengths = torch.cat([bucket.lengths for bucket in buckets])
        table = torch.cat([self.embedding, self.embedding + self.negated_embedding])
        offsets = lengths.cumsum(0) - lengths
        sums = functional.embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights)
        return self.sentence_norm(sums).split([sum(len(bucket.lengths) for bucket in group) for group in groups])

    def _rows_and_weights(self, bucket: Bucket) -> tuple[Tensor, Tensor]:
        """Returns each token's row in the table of plain and negated embeddings, and its weight in the sentence."""
        tokens = bucket.tokens.T
        is_negation = self.is_negation[tokens]
        follows_negation = is_negation.cumsum(1) > is_negation
        rows = tokens + self.vocab_size * follows_negation
        is_known_word = (tokens > END).to(self.dtype)
        weights = dropout(
            is_known_word, bucket.keys if self.training else None, self.settings.embedding_dropout, "words"
        )
        return rows.flatten().index_select(0, bucket.real), weights.flatten().index_select(0, bucket.real)

    def contexts(self, batch: Batch, sentences: Tensor) -> Tensor:
        """Returns the context vector of each target, from the vectors of the sentences in `batch.contexts`."""
        # Prepend zeros, which stand for the missing sentences of a short context.
        by_chain = functional.pad(functional.embedding(batch.grid.T, sentences), (0, 0, CONTEXT_SENTENCES, 0))
        first = batch.target_chain * by_chain.shape[1] + batch.target_position
        window = first[:, None] + torch.arange(CONTEXT_SENTENCES, device=first.device)
        features = functional.embedding(window, by_chain.flatten(0, 1)).flatten(1)
        # Adding an even number gives each of a chain's targets its own key, and keeps the key odd.
        keys = batch.chain_keys[batch.target_chain] + 2 * batch.target_position.int() if self.training else None
        features = functional.gelu(self.context_input(dropout(features, keys, self.settings.dropout, "context")))
        features = self.context_output(dropout(features, keys, self.settings.dropout, "hidden"))
        return features * self.settings.embedding**-0.5

    def endings(self, sentences: Tensor) -> Tensor:
        return sentences + self.ending_layers(sentences)

    def repeat_bonus(self, batch: Batch, candidates: Candidates) -> Tensor:
        """Returns a logit bonus of shape [targets, candidates] for the words that a candidate shares with a context.

        Shared words reveal the true sentence among random ones, but a wrong Story Cloze ending shares as many words
        with the story as the right one. The bonus accounts for them in training, so the weights learn other evidence.
        """
        chains = batch.target_chain[candidates.targets]
        token_ids = batch.context_token_ids[chains]
        is_in_context = batch.first_sentence[chains] < batch.target_position[candidates.targets, None]
        # A token's id serves as its frequency rank. The rarer a word is, the more its repetition reveals.
        amounts = (token_ids / FIRST_RANK_WITH_BONUS).clamp(min=1).log() * is_in_context
        by_token = amounts.new_zeros(self.vocab_size, len(chains)).scatter_(0, token_ids.T, amounts.T)
        return functional.embedding_bag(candidates.sentences.tokens.T, by_token, mode="sum").T
