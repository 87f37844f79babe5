"""Runs DeBERTa-v3's forward pass for texts of equal length, on the weights of a transformers model.

transformers multiplies every token by all 512 relative positions, and copies those positions for each text of a batch.
A story needs only about a hundred positions. This implementation computes only the positions that occur, and needs no
attention mask because nothing is padded.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def is_deberta_v3(config: Any) -> bool:
    return (
        config.model_type == "deberta-v2"
        and config.relative_attention
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and getattr(config, "share_att_key", False)
        and not getattr(config, "conv_kernel_size", 0)
    )


@torch.no_grad()
def can_run(model: Any) -> bool:
    """Returns whether this module can run the model. It relies on internals that transformers may change."""
    try:
        logits(model, hidden_states(model, torch.zeros(1, 2, dtype=torch.long, device=model.device), None)[-1])
    except (AttributeError, TypeError):
        return False
    return True


def hidden_states(model: Any, tokens: Tensor, segments: Tensor | None) -> list[Tensor]:
    """Returns the embeddings and each layer's output, as [texts, tokens, width].

    The last layer's output has only the first token, which is all that the classifier reads.
    """
    encoder = model.deberta.encoder
    states = [model.deberta.embeddings(input_ids=tokens, token_type_ids=segments)]
    position_table = encoder.get_rel_embedding()
    distances = encoder.get_rel_pos(states[0])[0]
    table_rows = (distances + len(position_table) // 2).clamp(0, len(position_table) - 1)
    used_rows, offsets = table_rows.unique(return_inverse=True)
    for layer in encoder.layer:
        inputs = states[-1]
        attended = _attend(layer.attention.self, inputs, position_table[used_rows], offsets)
        if layer is encoder.layer[-1]:
            inputs = inputs[:, :1]
            attended = attended[:, :1]
        attention_output = layer.attention.output(attended, inputs)
        states.append(layer.output(layer.intermediate(attention_output), attention_output))
    return states


def logits(model: Any, last_states: Tensor) -> Tensor:
    """Returns the logits in float32, since 16 bits would give many endings the same score."""
    return model.classifier.float()(model.pooler.float()(last_states.float()))


def _attend(attention: Any, states: Tensor, positions: Tensor, offsets: Tensor) -> Tensor:
    """Returns the attention's output. `offsets[i, j]` is the row of `positions` for token i's distance from j."""
    texts, length, _ = states.shape
    heads = attention.num_attention_heads

    def by_head(rows: Tensor) -> Tensor:
        return rows.view(-1, heads, attention.attention_head_size).transpose(0, 1)

    def by_text(rows: Tensor) -> Tensor:
        return rows.unflatten(1, (texts, length))

    queries = by_head(attention.query_proj(states))
    keys = by_head(attention.key_proj(states))
    values = by_head(attention.value_proj(states))
    content_to_position = by_text(queries @ by_head(attention.key_proj(positions)).mT)
    position_to_content = by_text(keys @ by_head(attention.query_proj(positions)).mT)
    index = offsets.expand(heads, texts, length, length)
    bias = content_to_position.gather(-1, index) + position_to_content.gather(-1, index.mT).mT
    # The 3 is the number of terms in a score: content to content, content to position, and position to content.
    scale = (3 * attention.attention_head_size) ** -0.5
    attended = functional.scaled_dot_product_attention(
        by_text(queries), by_text(keys), by_text(values), attn_mask=(bias * scale).contiguous(), scale=scale
    )
    return attended.permute(1, 2, 0, 3).reshape(texts, length, -1)
