"""Computes the tied softmax (the paper's equation 4) in chunks of tokens, never storing the full logit matrix."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.matmul import fast_matmul

# The number of logits in a chunk. On a CPU a chunk should fit in the cache. A GPU is faster with few, large kernels.
CPU_CHUNK_LOGITS = 2**22
GPU_CHUNK_LOGITS = 2**26
# The bias is appended to the embedding as extra columns, which saves two passes over the logits. Eight columns keep
# the rows aligned in memory.
BIAS_COLUMNS = 8


class LogitBonus(NamedTuple):
    """A sparse addition to the logits: `logits[i, token_ids[i, j]] += amounts[i, j]`, for each predicted token i."""

    token_ids: Tensor
    amounts: Tensor


def weighted_token_loss(
    features: Tensor, embedding: Tensor, bias: Tensor, tokens: Tensor, weights: Tensor, bonus: LogitBonus | None = None
) -> tuple[Tensor, Tensor]:
    """Returns the weighted sum of the token losses, and the individual token losses, which are detached."""
    # `table` is the output layer's matrix: the embedding, with the bias appended.
    table = torch.cat([embedding, functional.pad(bias[:, None], (0, BIAS_COLUMNS - 1))], 1)
    features = functional.pad(features, (0, BIAS_COLUMNS), value=1.0)
    # The default is an empty bonus, of shape [tokens, 0].
    token_ids, amounts = bonus or LogitBonus(tokens[:, None][:, :0], features[:, :0].detach())
    return _ChunkedLoss.apply(features, table, weights, amounts, token_ids, tokens, torch.is_grad_enabled())


class _ChunkedLoss(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, so that its logits are neither stored nor recomputed."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        table: Tensor,
        weights: Tensor,
        amounts: Tensor,
        token_ids: Tensor,
        tokens: Tensor,
        train: bool,
    ) -> tuple[Tensor, Tensor]:
        chunk_logits = GPU_CHUNK_LOGITS if features.is_cuda else CPU_CHUNK_LOGITS
        chunk_tokens = max(1, chunk_logits // len(table))
        feature_gradient = torch.zeros_like(features)
        losses = torch.zeros_like(weights)
        amount_gradient = torch.zeros_like(amounts)
        transposed_table_gradient = table.new_zeros(table.T.shape)
        table = table.to(features.dtype)
        for start in range(0, len(tokens), chunk_tokens):
            chunk = slice(start, start + chunk_tokens)
            labels = tokens[chunk, None]
            logits = fast_matmul(features[chunk], table.T)
            # Autocast does not apply to in-place operations, so their arguments are cast here.
            logits.scatter_add_(1, token_ids[chunk], amounts[chunk].to(logits.dtype))
            label_logit = logits.gather(1, labels).to(weights.dtype)
            max_logit = logits.amax(1, keepdim=True)
            exp_logits = logits.sub_(max_logit).exp_()
            sum_exp = exp_logits.sum(1, keepdim=True, dtype=weights.dtype)
            loss = sum_exp.log() + max_logit - label_logit
            losses[chunk] = loss[:, 0]
            if train:
                # The logits' gradient is weight * (probability - one-hot). Normalise first, or float16 may overflow.
                probabilities = exp_logits.mul_((1 / sum_exp).to(logits.dtype))
                # At the label, the gradient is probability - 1, which equals expm1(-loss).
                logit_gradient = probabilities.scatter_(1, labels, (-loss).expm1().to(logits.dtype))
                weight = weights[chunk, None].to(features.dtype)
                feature_gradient[chunk] = fast_matmul(logit_gradient, table) * weight
                transposed_table_gradient += fast_matmul((features[chunk] * weight).T, logit_gradient)
                amount_gradient[chunk] = logit_gradient.gather(1, token_ids[chunk]) * weight
        ctx.save_for_backward(feature_gradient, transposed_table_gradient.T, losses, amount_gradient)
        ctx.mark_non_differentiable(losses)
        return (weights * losses).sum(), losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [saved * gradient for saved in ctx.saved_tensors]
        return *gradients, None, None, None  # `token_ids`, `tokens` and `train` have no gradient.
