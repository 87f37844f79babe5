"""What stands in for a private API of torch or transformers, in a release that lacks it."""

from types import SimpleNamespace

import pytest
import torch

from common.cases import Case
from common.job import Config
from model.networks import matmul
from tests.study.tiny_nli import save_tiny_nli


def with_other_arguments(*_):
    raise RuntimeError("expected at most 5 argument(s) but received 6")


@pytest.mark.parametrize("operators", [{}, {"_linear_pointwise": with_other_arguments}])
def test_matmul_without_onednns_operator(monkeypatch, operators):
    monkeypatch.setattr(matmul, "_PREFERS_ONEDNN", True)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**operators))
    left, right = torch.randn(5, 7), torch.randn(7, 3)
    assert torch.equal(matmul.fast_matmul(left, right), left @ right)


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
