"""What stands in for a private API of transformers, in a release that lacks it."""

import pytest
import torch

from common.cases import Case
from common.job import Config
from tests.model.tiny_nli import save_tiny_nli


@pytest.mark.slow
def test_deberta_without_its_inner_attributes_takes_transformers_forward(tmp_path, monkeypatch):
    from model.pretrained import deberta
    from model.pretrained.nli import Entailment

    nli = {"model": str(save_tiny_nli(tmp_path)), "precision": "float32"}
    job = Config(settings={"nli": nli, "compute": {"device": "cpu"}})
    cases = [Case("", ["Tom ran.", "He fell."], ["It hurt.", "He won a prize."])]
    fast, attend = Entailment(job), deberta._attend
    assert fast._fast_path
    expected = fast.predict(cases)
    # Only our forward pass is given an attention layer with no attributes, so that transformers' own still runs.
    monkeypatch.setattr(deberta, "_attend", lambda _, *arguments: attend(object(), *arguments))
    torch.testing.assert_close(Entailment(job).predict(cases), expected, atol=1e-3, rtol=0)
