"""Wraps a user-defined network: any torch module that gives next-token logits at each position of a sequence."""

import inspect

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.errors import InputError, is_retryable
from model.data.batches import Batch
from model.diagnostics import is_out_of_memory
from model.networks.base import DecoderOutput, Generative
from model.settings import MAX_CONTEXT, NetworkSettings
from model.user_code.user_class import UserClass

MAX_CHAIN_SENTENCES = MAX_CONTEXT + 1


class UsersNetwork(Generative):
    """Reads a context and its targets as one token sequence, as the built-in `language-model` architecture does."""

    flat = True

    def __init__(self, settings: NetworkSettings, vocab_size: int, code: UserClass) -> None:
        super().__init__(settings, vocab_size)
        self.code = code
        options = settings.options
        # The `max_length` that this class passes to the module's constructor, if any. No input is longer than that.
        self.max_length: int | None = None
        if "max_length" not in options and _requires_max_length(code.kind):
            self.max_length = self._sequence_length(MAX_CHAIN_SENTENCES)
            options = options | {"max_length": self.max_length}
        self.module = code.create(vocab_size, options, _is_environment_error)
        with code.running():
            if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
                raise InputError(f"{code.kind.__name__} must be a torch.nn.Module that has parameters")
        self._require_causal()

    def forward(self, batch: Batch, repeat_bonus: bool = True) -> DecoderOutput:
        sequences = batch.sequences
        assert sequences
        logits = [bucket.unpad(self._windowed_logits(bucket.tokens.T).transpose(0, 1)) for bucket in sequences.buckets]
        predictions = torch.cat(logits).index_select(0, sequences.before)
        return DecoderOutput.unweighted(predictions, sequences, batch.pairs)

    def token_loss(self, decoded: DecoderOutput, weights: Tensor) -> tuple[Tensor, Tensor]:
        losses = functional.cross_entropy(decoded.features.to(weights.dtype), decoded.tokens, reduction="none")
        return (weights * losses).sum(), losses.detach()

    @torch.no_grad()
    def try_longest_sequence(self, sentences: int, device: torch.device) -> None:
        """Runs the module on the longest sequence that this many sentences can form in training."""
        length = self._sequence_length(sentences)
        try:
            logits = self._logits(torch.arange(length, device=device)[None] % self.vocab_size)
            with self.code.running(_is_environment_error, f"on tokens of shape {[1, length]}"):
                logits[0, -1, 0].item()  # A GPU reports an index that is out of range only when a result is read.
        except InputError as error:
            raise InputError(
                f"{error} Training can give the network {length:,} tokens at once: a start token, and {sentences} "
                f"sentences of {self.settings.max_tokens} tokens. If the network has a fixed number of positions, "
                "take that number from a constructor parameter `max_length` that has no default, or lower "
                "network.max_tokens."
            ) from None

    def _sequence_length(self, sentences: int) -> int:
        return 1 + sentences * self.settings.max_tokens

    def _windowed_logits(self, tokens: Tensor) -> Tensor:
        """Returns the logits at every position. Beyond `max_length`, they come from windows that overlap by half."""
        window = self.max_length
        if window is None or tokens.shape[1] <= window:
            return self._logits(tokens)
        overlap = window // 2
        parts = [self._logits(tokens[:, :window])]
        for first_new in range(window, tokens.shape[1], window - overlap):
            start = first_new - overlap
            parts.append(self._logits(tokens[:, start : start + window])[:, overlap:])
        return torch.cat(parts, dim=1)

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


def _requires_max_length(kind: type) -> bool:
    """Returns whether the constructor requires `max_length`. If the user gave it a default, that default is kept."""
    try:
        parameter = inspect.signature(kind).parameters.get("max_length")
    except ValueError:  # A class from an extension module may have no signature.
        return False
    return parameter is not None and parameter.default is parameter.empty


def _is_environment_error(error: BaseException) -> bool:
    return is_retryable(error) or is_out_of_memory(error)
