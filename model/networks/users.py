"""Wraps a user-defined network: any torch module that gives next-token logits at each position of a sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.errors import InputError, is_retryable
from model.data.batches import Batch
from model.diagnostics import is_out_of_memory
from model.networks.base import DecoderOutput, Generative
from model.settings import NetworkSettings
from model.user_code.user_class import UserClass


class UsersNetwork(Generative):
    """Reads a context and its targets as one token sequence, as the built-in `language-model` architecture does."""

    flat = True

    def __init__(self, settings: NetworkSettings, vocab_size: int, code: UserClass) -> None:
        super().__init__(settings, vocab_size)
        self.code = code
        self.module = code.create(vocab_size, settings.options, _is_environment_error)
        with code.running():
            if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
                raise InputError(f"{code.kind.__name__} must be a torch.nn.Module that has parameters")
        self._require_causal()

    def forward(self, batch: Batch, repeat_bonus: bool = True) -> DecoderOutput:
        sequences = batch.sequences
        assert sequences
        logits = [bucket.unpad(self._logits(bucket.tokens.T).transpose(0, 1)) for bucket in sequences.buckets]
        predictions = torch.cat(logits).index_select(0, sequences.before)
        return DecoderOutput.unweighted(predictions, sequences, batch.pairs)

    def token_loss(self, decoded: DecoderOutput, weights: Tensor) -> tuple[Tensor, Tensor]:
        losses = functional.cross_entropy(decoded.features.to(weights.dtype), decoded.tokens, reduction="none")
        return (weights * losses).sum(), losses.detach()

    def _logits(self, tokens: Tensor) -> Tensor:
        with self.code.running(_is_environment_error, f"on tokens of shape {list(tokens.shape)}"):
            logits = self.module(tokens.contiguous())
            expected = [*tokens.shape, self.vocab_size]
            if not isinstance(logits, Tensor) or list(logits.shape) != expected:
                actual = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
                raise InputError(f"`forward` returned {actual}, but must return logits of shape {expected}")
        return logits

    @torch.no_grad()
    def _require_causal(self) -> None:
        """Rejects a network that sees later tokens or other sequences, because its perplexity would be invalid."""
        # Take two sequences of 8 tokens, and change all but the first 4 tokens of the first sequence. The logits at
        # those 4 positions must stay the same.
        tokens = torch.arange(16).view(2, 8) % self.vocab_size
        changed = (tokens + 1) % self.vocab_size
        changed[0, :4] = tokens[0, :4]
        self.eval()
        before = self._logits(tokens)[0, :4]
        after = self._logits(changed)[0, :4]
        self.train()
        if not torch.allclose(before, after, atol=1e-6, equal_nan=True):
            raise InputError(
                f"{self.code.kind.__name__} in {self.code.path} is not causal: its logits at a position depend on "
                "later tokens or on other sequences in the batch. Make the network causal, and check that it treats "
                "its input as [batch, time]."
            )


def _is_environment_error(error: BaseException) -> bool:
    return is_retryable(error) or is_out_of_memory(error)
