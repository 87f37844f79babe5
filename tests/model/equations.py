"""Equations 1 to 8 of Wang et al. 2019, a word and a pair at a time, to hold the fast path to."""

import torch

from model.networks.repeat_bonus import LEARNING_GAIN
from model.tokenizer import START


def lstm(layer, inputs):
    h = c = torch.zeros(layer.hidden_size, dtype=torch.float64)
    states = []
    for x in inputs:
        i, f, g, o = (layer.weight_ih_l0 @ x + layer.bias_ih_l0 + layer.weight_hh_l0 @ h + layer.bias_hh_l0).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return states


def above(inputs, outputs, residual):
    return [x + y for x, y in zip(inputs, outputs, strict=True)] if residual else outputs


def stack(module, inputs):
    for i, layer in enumerate(module.layers):
        inputs = above(inputs, lstm(layer, inputs), i and module.residual)
    return inputs


def embed(network, tokens):
    return [network.embedding[token] * network.settings.embedding**0.5 for token in tokens]


def sentence_vector(network, tokens):
    """Equation 1."""
    h = embed(network, tokens)
    layers = zip(network.encoder.sentence.forwards, network.encoder.sentence.backwards, strict=True)
    for i, (forward, backward) in enumerate(layers):
        outputs = [torch.cat(both) for both in zip(lstm(forward, h), lstm(backward, h[::-1])[::-1], strict=True)]
        h = above(h, outputs, i and network.settings.residual)
    return network.encoder.norm(sum(h) / len(h))


def document_states(network, context):
    """Equation 2."""
    s = [sentence_vector(network, sentence) for sentence in context]
    o = stack(network.encoder.document, s)
    if network.encoder.shortcut:
        o = [state + network.encoder.shortcut(vector) for state, vector in zip(o, s, strict=True)]
    return o or [network.encoder.start]


def log_probabilities(network, o, target, context_tokens=()):
    """Equations 3 to 5. Also gives the decoder's states."""
    states, found = stack(network.decoder, embed(network, [START, *target[:-1]])), []
    for h, word in zip(states, target, strict=True):
        alpha = torch.stack([state @ h for state in o]).softmax(0)
        context = (
            sum(a * state for a, state in zip(alpha, o, strict=True)) if network.settings.attention else sum(o) / len(o)
        )
        projected = torch.tanh(network.projection.weight @ torch.cat([h, context]))
        logits = network.embedding @ projected + network.bias
        for token in context_tokens if network.repeats else ():
            logits[token] += LEARNING_GAIN * network.repeats.by_piece[token] + network.repeats.by_state @ h
        found.append(logits.log_softmax(0)[word])
    return torch.stack(found), torch.stack(states)


def bag_log_probabilities(network, o, target, context_tokens=()):
    logits = network.embedding @ torch.tanh(network.bag.projection(o[-1])) + network.bag.bias
    for token in context_tokens if network.bag.repeats else ():
        logits[token] += LEARNING_GAIN * network.bag.repeats.by_piece[token] + network.bag.repeats.by_state @ o[-1]
    return logits.log_softmax(0)[target]


def divergence_from_uniform(weights):
    return (weights * (weights * len(weights)).log()).sum()


def story_loss(network, settings, context, targets):
    """Equations 6, 7, 10 and 11, and the anchor, for targets given as (sentences seen, tokens)."""
    losses, scores, penalty, bag_loss = [], [], 0, 0
    for seen, target in targets:
        o = document_states(network, context[:seen])
        repeated = {token for sentence in context[:seen] for token in sentence[:-1]}
        log_p, h = log_probabilities(network, o, target, repeated)
        if network.bag:
            bag = bag_log_probabilities(network, o, target, repeated)
            bag_loss -= network.settings.bag_of_words * (bag.mean() if settings.token_weights == "mean" else bag.sum())
        n, i = len(target), torch.arange(len(target), dtype=torch.float64)
        beta = (h @ network.token_scorer).softmax(0)
        weights = {
            "sum": torch.ones_like(i),
            "mean": torch.ones_like(i) / n,
            "learned": n * beta,
            "geometric": n * 0.2 * 1.2**i / (1.2**n - 1),
            "arithmetic": 1 - (n - 1 - 2 * i) / max(n - 1, 1) / 2,
        }[settings.token_weights]
        losses.append(-(weights * log_p).sum())
        scores.append(o[-1] @ network.target_scorer * settings.sentence_weights)
        penalty += n * divergence_from_uniform(beta) * (settings.token_weights == "learned")
    gamma = torch.stack(scores).softmax(0)
    penalty += sum(len(target) for _, target in targets) * divergence_from_uniform(gamma)
    return len(targets) * (gamma * torch.stack(losses)).sum() + settings.anchor * penalty + bag_loss
