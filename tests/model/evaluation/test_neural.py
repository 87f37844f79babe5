"""Explanations of a network's scores."""

import torch

from common.cases import Case
from model.evaluation.neural import explain
from tests.model.small_networks import network_and_batcher


def test_an_explanation_shows_characters_and_not_their_bytes(tokenizer):
    network, batcher = network_and_batcher("hierarchical", tokenizer, torch.device("cpu"))
    ending = "she paid ~47 € for 猫猫."
    pieces = tokenizer.ids_to_tokens(tokenizer.encode([ending], batcher.max_tokens)[0])
    assert {"<0x7E>", "<0xE7>"} <= set(pieces)  # The tilde is one byte, and each 猫 is three.

    rows, _ = explain(network.eval(), batcher, Case("", ["Ann went out."], [ending, "No."]))
    assert len(rows) == len(pieces)
    assert "".join(text for text, *_ in rows).replace("▁", " ") == f" {ending}</s>"
