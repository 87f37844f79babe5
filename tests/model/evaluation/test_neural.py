"""The explanations that the report shows."""

import numpy as np
import pytest
import torch

from common.cases import Case
from model.api import StoryModel
from model.evaluation.neural import report_rows
from model.folder import save_model
from tests.model.small_networks import network_and_batcher

CASES = [
    Case("", ["Ann went out."], ["She paid ~47 € for 猫猫.", "No."]),
    Case("", ["Tom ran.", "He fell.", "It hurt."], ["cried", "got up"], "Then?", "He", ". It was late."),
]


@pytest.mark.parametrize("architecture", ["hierarchical", "flat-encoder"])
def test_the_report_shows_what_explain_returns_with_weights_and_attention(tokenizer, tmp_path, architecture):
    network, batcher = network_and_batcher(architecture, tokenizer, torch.device("cpu"))
    save_model(str(tmp_path), network.eval(), tokenizer)
    explained = StoryModel(tmp_path, "cpu").explain_cases(CASES, "pmi")
    for case, shown, endings in zip(CASES, report_rows(network, batcher, CASES), explained, strict=True):
        (alone,) = report_rows(network, batcher, [case])
        for rows, rows_alone, words in zip(shown, alone, endings, strict=True):
            assert [row[0] for row in rows] == [word.word for word in words]
            numbers = np.array([row[1:] for row in rows])
            assert numbers == pytest.approx(np.array([row[1:] for row in rows_alone]), abs=0.011)
            assert numbers.shape[1] == 2 + len(case.joined().context)
            assert numbers[:, 0] == pytest.approx(1)  # An untrained network weights all tokens equally.
            assert numbers[:, 1] == pytest.approx([word.contribution for word in words], abs=0.011)
            assert numbers[0, 2:].sum() == pytest.approx(1, abs=0.03)
