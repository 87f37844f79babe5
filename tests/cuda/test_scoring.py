import pytest
import torch

from common.cases import Case
from common.job import Config
from model.api import StoryModel
from model.pretrained.nli import Entailment
from model.pretrained.system import PretrainedLm
from tests.helpers import ROOT
from tests.model.tiny_causal_lm import save_tiny_lm

CASES = [
    Case("", ["Tom ran.", "He fell."], ["It hurt.", "He won a prize.", "It sang."]),
    Case("", ["Sue baked a cake for her friend."] * 9, ["They ate it.", "It hurt."]),
]
FINETUNED = next((ROOT / "tests/fixtures/store-149995e").glob("finetune/*"))


def on_cpu_and_gpu(system, **settings):
    return [system(Config(settings=settings | {"compute": {"device": device}})) for device in ("cpu", "cuda")]


def approx_rows(rows, tolerance):
    return [pytest.approx(row, abs=tolerance) for row in rows]


def test_a_network_scores_and_generates_as_on_a_cpu():
    on_cpu = StoryModel(FINETUNED, "cpu")
    on_gpu = StoryModel(FINETUNED, "cuda")
    cases = [(case.context, case.endings) for case in CASES]
    assert on_gpu.score_many(cases) == approx_rows(on_cpu.score_many(cases), 1e-4)
    for method in ("greedy", "beam", "sample"):
        assert on_gpu.generate(CASES[0].context, method=method) == on_cpu.generate(CASES[0].context, method=method)


def test_the_api_leaves_the_callers_tf32_setting_unchanged(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    StoryModel(FINETUNED, "cuda").score(CASES[0].context, CASES[0].endings)
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.5)])
def test_an_nli_model_scores_as_on_a_cpu(tiny_nli, precision, tolerance):
    on_cpu, _ = on_cpu_and_gpu(Entailment, nli={"model": str(tiny_nli), "precision": "float32"})
    _, on_gpu = on_cpu_and_gpu(Entailment, nli={"model": str(tiny_nli), "precision": precision})
    assert on_gpu.score(CASES)["consistency"] == approx_rows(on_cpu.score(CASES)["consistency"], tolerance)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.05), ("float16", 0.05)])
def test_a_language_model_scores_in_its_checkpoints_dtype(tmp_path, kind, dtype, tolerance):
    model = save_tiny_lm(tmp_path, kind, dtype=dtype, initializer_range=0.1)
    on_cpu, on_gpu = on_cpu_and_gpu(PretrainedLm, lm={"model": str(model)})
    assert on_gpu.lm.dtype == getattr(torch, dtype)
    assert on_gpu._scorer.can_pack
    assert on_gpu.score(CASES)["sum"] == approx_rows(on_cpu.score(CASES)["sum"], tolerance)
