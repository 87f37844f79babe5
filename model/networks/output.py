"""The tied softmax of equation 4, a chunk of tokens at a time, so that all the logits never exist at once."""

from typing import Any

import torch
from torch import Tensor

# On a CPU a chunk should stay in cache; a GPU wants few, large kernels.
CPU_CHUNK_LOGITS, GPU_CHUNK_LOGITS = 2**22, 2**26


def weighted_token_loss(
    features: Tensor, embedding: Tensor, bias: Tensor, tokens: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The weighted sum of the tokens' losses, and each token's loss without a gradient."""
    return _ChunkedLoss.apply(features, embedding, bias, tokens, weights, torch.is_grad_enabled())


class _ChunkedLoss(torch.autograd.Function):
    """Takes each chunk's gradients while its logits are at hand, so nothing is computed twice."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        embedding: Tensor,
        bias: Tensor,
        tokens: Tensor,
        weights: Tensor,
        train: bool,
    ) -> tuple[Tensor, Tensor]:
        size = max(1, (GPU_CHUNK_LOGITS if features.is_cuda else CPU_CHUNK_LOGITS) // len(embedding))
        # The bias rides along as one more column, which saves two passes over the logits.
        table = torch.cat([embedding, bias[:, None]], 1).to(features.dtype)
        features = torch.nn.functional.pad(features, (0, 1), value=1.0)
        losses = torch.empty_like(weights)
        feature_gradient = torch.empty_like(features)
        table_gradient = torch.zeros_like(table, dtype=embedding.dtype)
        for start in range(0, len(tokens), size):
            chunk = slice(start, start + size)
            wanted, scale = tokens[chunk, None], weights[chunk, None].to(features.dtype)
            logits = features[chunk] @ table.T
            wanted_logit = logits.gather(1, wanted).to(weights.dtype)
            largest = logits.amax(1, keepdim=True)
            odds = logits.sub_(largest).exp_()
            total = odds.sum(1, keepdim=True)
            losses[chunk] = (total.to(weights.dtype).log() + largest - wanted_logit)[:, 0]
            if train:
                # The gradient of the logits is scale * (odds / total - one-hot); rows are scaled where small.
                odds.scatter_add_(1, wanted, -total)
                feature_gradient[chunk] = odds @ table * (scale / total)
                table_gradient += odds.T @ (features[chunk] * (scale / total))
        ctx.save_for_backward(feature_gradient, table_gradient, losses)
        ctx.mark_non_differentiable(losses)
        return (weights * losses).sum(), losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        features, table, losses = ctx.saved_tensors
        table = table * gradient
        return features[:, :-1] * gradient, table[:, :-1], table[:, -1], None, losses * gradient, None
