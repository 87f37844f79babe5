"""Scores continuations with a causal language model, in packed sequences that read each common prefix once.

A packed sequence is a prefix tree, in which a token attends to its ancestors alone. So a story is read once for all its
endings, nothing is padded, and logits are taken only where an ending is scored.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from model.networks.matmul import FastMatmulMode

# Longer sequences make matrix products faster, and attention slower.
CPU_TOKENS, GPU_TOKENS = 256, 1024
# A full sequence still takes a continuation if starting anew would read this share of it again.
REREAD_SHARE = 1 / 8


class Continuation(NamedTuple):
    tokens: tuple[int, ...]
    # The first so many tokens are the context, which is not scored.
    context_length: int


class _PrefixTree:
    """Takes continuations in sorted order, so that each shares its longest prefix with the one before."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        # By continuation, the places of its tokens but the last, which is predicted and never read.
        self.paths: dict[Continuation, list[int]] = {}
        self._last_path: list[int] = []

    def shared_length(self, continuation: Continuation) -> int:
        pairs = list(zip(self._last_path, continuation.tokens[:-1], strict=False))
        return next((depth for depth, (place, token) in enumerate(pairs) if self.tokens[place] != token), len(pairs))

    def add(self, continuation: Continuation) -> None:
        shared, start = self.shared_length(continuation), len(self.tokens)
        self.tokens += continuation.tokens[shared:-1]
        self.depths += range(shared, len(continuation.tokens) - 1)
        self._last_path = self.paths[continuation] = [*self._last_path[:shared], *range(start, len(self.tokens))]

    def visible(self) -> Tensor:
        """Returns [tokens, tokens]: whether each attends to each."""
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
    def __init__(self, lm: Any, max_tokens: int) -> None:
        self._lm = lm
        config = lm.config.get_text_config()
        # A mask of our own would override a model's local attention, so no packed sequence is longer than its window.
        windows = (getattr(config, name, None) for name in ("sliding_window", "window_size", "attention_chunk_size"))
        self._max_packed = min(filter(None, [max_tokens, *windows]))
        self._target = GPU_TOKENS if lm.device.type == "cuda" else CPU_TOKENS
        self.packs = self._takes_a_mask()

    def log_probs(self, continuations: Sequence[Continuation]) -> list[float]:
        found: dict[Continuation, float] = {}
        for tree in self._trees(sorted(set(continuations))):
            found.update(zip(tree.paths, self._score(tree), strict=True))
        return [found[continuation] for continuation in continuations]

    def _trees(self, continuations: list[Continuation]) -> Iterator[_PrefixTree]:
        tree = _PrefixTree()
        for continuation in continuations:
            size, shared = len(tree.tokens), tree.shared_length(continuation)
            is_full = size >= self._target and shared < REREAD_SHARE * size
            if size and (is_full or not self.packs or size + len(continuation.tokens) - shared > self._max_packed):
                yield tree
                tree = _PrefixTree()
            tree.add(continuation)
        if tree.paths:
            yield tree

    @torch.no_grad()
    def _score(self, tree: _PrefixTree) -> list[float]:
        steps = [
            (number, place, token)
            for number, ((tokens, start), path) in enumerate(tree.paths.items())
            for place, token in zip(path[start - 1 :], tokens[start:], strict=True)
        ]
        numbers, places, labels = torch.tensor(steps, dtype=torch.long).view(-1, 3).T.to(self._lm.device)
        scored, rows = places.unique(return_inverse=True)
        with FastMatmulMode():
            logits = self._logits(tree, scored).float()
        log_probs = (logits[rows, labels] - logits.logsumexp(1)[rows]).cpu()
        return log_probs.new_zeros(len(tree.paths)).index_add(0, numbers.cpu(), log_probs).tolist()

    def _logits(self, tree: _PrefixTree, scored: Tensor) -> Tensor:
        tokens, depths = torch.tensor([[tree.tokens], [tree.depths]], device=self._lm.device)
        if len(tree.paths) == 1:
            return self._lm(tokens, use_cache=False).logits[0, scored]
        mask = torch.where(tree.visible(), 0, torch.finfo(self._lm.dtype).min).to(self._lm.device, self._lm.dtype)
        options = {"attention_mask": mask[None, None], "position_ids": depths, "logits_to_keep": scored}
        return self._lm(tokens, use_cache=False, **options).logits[0]

    def _takes_a_mask(self) -> bool:
        """Returns whether packing changes no score. A recurrent model, or one with ALiBi, reads each on its own."""
        probes = [Continuation((5, first, *range(first, first + 5)), 2) for first in (10, 20, 30)]
        packed, alone = _PrefixTree(), []
        # In 16 bits, rounding would be as large as the differences that this looks for.
        with suppress(RuntimeError, ValueError, TypeError, IndexError, AssertionError), _Float32Mode():
            for probe in probes:
                packed.add(probe)
                (tree := _PrefixTree()).add(probe)
                alone += self._score(tree)
            return torch.allclose(torch.tensor(self._score(packed)), torch.tensor(alone), rtol=1e-5, atol=1e-4)
        return False
