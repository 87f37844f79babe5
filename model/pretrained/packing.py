"""Scores continuations with a causal language model, in packed sequences that read each common prefix once.

A packed sequence is a prefix tree, in which each token attends only to its ancestors. As a result, a story is read
once for all its endings, nothing is padded, and logits are computed only at the positions that are scored.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from model.networks.matmul import FastMatmulMode

# The target length of a packed sequence. Longer sequences make matrix products more efficient, but attention slower.
CPU_TOKENS = 256
GPU_TOKENS = 1024
# A full sequence keeps growing while the next continuation shares at least this fraction of the sequence's tokens. This
# avoids reading a long prefix again.
MIN_SHARED_FRACTION = 1 / 8


class Continuation(NamedTuple):
    """A context, followed by the tokens to score."""

    tokens: tuple[int, ...]
    # The number of leading tokens that are context and are not scored.
    context_length: int


class _PrefixTree:
    """One packed sequence. Add continuations in sorted order, because each is matched only with the previous one."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        # The indices in `tokens` of each continuation's tokens. The last token is only predicted, so it is omitted.
        self.paths: dict[Continuation, list[int]] = {}
        self._last_path: list[int] = []

    def shared_length(self, continuation: Continuation) -> int:
        pairs = list(zip(self._last_path, continuation.tokens[:-1], strict=False))
        return next((depth for depth, (index, token) in enumerate(pairs) if self.tokens[index] != token), len(pairs))

    def add(self, continuation: Continuation) -> None:
        shared = self.shared_length(continuation)
        start = len(self.tokens)
        self.tokens += continuation.tokens[shared:-1]
        self.depths += range(shared, len(continuation.tokens) - 1)
        self._last_path = [*self._last_path[:shared], *range(start, len(self.tokens))]
        self.paths[continuation] = self._last_path

    def visible(self) -> Tensor:
        """Returns the attention mask, of shape [tokens, tokens]. An entry is True if its row attends to its column."""
        on_path = torch.zeros(len(self.paths), len(self.tokens))
        for row, path in zip(on_path, self.paths.values(), strict=True):
            row[path] = 1
        return (on_path.T @ on_path > 0).tril()


class _Float32Mode(TorchFunctionMode):
    """Runs a 16-bit model in float32. Each weight is converted as it is used, so there is no copy of the model."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            is_16_bit = isinstance(value, Tensor) and value.dtype in (torch.bfloat16, torch.float16)
            return value.float() if is_16_bit else value

        return function(*map(widened, args), **{name: widened(value) for name, value in (kwargs or {}).items()})


class ContinuationScorer:
    """Computes the log-probabilities of continuations, packing them into prefix trees if the model allows it."""

    def __init__(self, lm: Any, max_tokens: int) -> None:
        self._lm = lm
        config = lm.config.get_text_config()
        # Limit a packed sequence to the model's attention window, because our mask would override local attention.
        windows = (getattr(config, name, None) for name in ("sliding_window", "window_size", "attention_chunk_size"))
        self._max_packed_length = min(filter(None, [max_tokens, *windows]))
        self._target_length = GPU_TOKENS if lm.device.type == "cuda" else CPU_TOKENS
        self.can_pack = self._supports_packing()

    def log_probs(self, continuations: Sequence[Continuation]) -> list[float]:
        totals: dict[Continuation, float] = {}
        for tree in self._trees(sorted(set(continuations))):
            totals.update(zip(tree.paths, self._score(tree), strict=True))
        return [totals[continuation] for continuation in continuations]

    def token_log_probs(self, continuations: Sequence[Continuation]) -> list[list[float]]:
        """Returns the log-probability of each scored token of each continuation."""
        by_token: dict[Continuation, list[float]] = {}
        for tree in self._trees(sorted(set(continuations))):
            path_indices, log_probs = self._score_tokens(tree)
            for index, path in enumerate(tree.paths):
                by_token[path] = log_probs[path_indices == index].tolist()
        return [by_token[continuation] for continuation in continuations]

    def _trees(self, continuations: list[Continuation]) -> Iterator[_PrefixTree]:
        tree = _PrefixTree()
        for continuation in continuations:
            size = len(tree.tokens)
            shared = tree.shared_length(continuation)
            is_full = size >= self._target_length and shared < MIN_SHARED_FRACTION * size
            would_overflow = size + len(continuation.tokens) - shared > self._max_packed_length
            if size and (is_full or would_overflow or not self.can_pack):
                yield tree
                tree = _PrefixTree()
            tree.add(continuation)
        if tree.paths:
            yield tree

    def _score(self, tree: _PrefixTree) -> list[float]:
        path_indices, log_probs = self._score_tokens(tree)
        return log_probs.new_zeros(len(tree.paths)).index_add(0, path_indices, log_probs).tolist()

    @torch.no_grad()
    def _score_tokens(self, tree: _PrefixTree) -> tuple[Tensor, Tensor]:
        """Returns, for each scored token, the index of its continuation and its log-probability."""
        # For each scored token: its continuation's index, the index of the token that predicts it, and its id.
        predictions = [
            (number, index, token)
            for number, ((tokens, start), path) in enumerate(tree.paths.items())
            for index, token in zip(path[start - 1 :], tokens[start:], strict=True)
        ]
        path_indices, indices, labels = torch.tensor(predictions, dtype=torch.long).view(-1, 3).T.to(self._lm.device)
        scored, rows = indices.unique(return_inverse=True)
        with FastMatmulMode():
            logits = self._logits(tree, scored).float()
        return path_indices.cpu(), (logits[rows, labels] - logits.logsumexp(1)[rows]).cpu()

    def _logits(self, tree: _PrefixTree, scored: Tensor) -> Tensor:
        tokens, depths = torch.tensor([[tree.tokens], [tree.depths]], device=self._lm.device)
        if len(tree.paths) == 1:
            return self._lm(tokens, use_cache=False).logits[0, scored]
        mask = torch.where(tree.visible(), 0, torch.finfo(self._lm.dtype).min).to(self._lm.device, self._lm.dtype)
        options = {"attention_mask": mask[None, None], "position_ids": depths, "logits_to_keep": scored}
        return self._lm(tokens, use_cache=False, **options).logits[0]

    def _supports_packing(self) -> bool:
        """Returns whether packing leaves the scores unchanged. Packing fails with recurrent models and with ALiBi."""
        probes = [Continuation((5, first, *range(first, first + 5)), 2) for first in (10, 20, 30)]
        packed = _PrefixTree()
        unpacked_scores = []
        # Test in float32, because 16-bit rounding errors would be as large as the differences to detect.
        with suppress(RuntimeError, ValueError, TypeError, IndexError, AssertionError), _Float32Mode():
            for probe in probes:
                packed.add(probe)
                tree = _PrefixTree()
                tree.add(probe)
                unpacked_scores += self._score(tree)
            return torch.allclose(
                torch.tensor(self._score(packed)), torch.tensor(unpacked_scores), rtol=1e-5, atol=1e-4
            )
        return False
