import json
from pathlib import Path

import pytest

from common.cases import choose, correct_choices
from common.job import Config, Job
from common.tables import read_answers, read_set
from model.pretrained.system import PretrainedLm
from model.pretrained.tuning import tune
from model.training.trials import estimate
from tests.helpers import folder, plan

pytestmark = pytest.mark.slow


@pytest.fixture
def job(built, tiny_lm, tmp_path):
    def job(name, inputs=("stories", "cloze"), **changes):
        tuning = {"steps": 4, "batch_pairs": 20, "warmup_steps": 1, "precision": "float32"} | changes
        settings = {"lm": {"model": str(tiny_lm)}, "tune": tuning, "compute": {"device": "cpu"}}
        folders = {stage: str(folder(built, stage)) for stage in inputs}
        return Job("", str(tmp_path / name), settings=settings, inputs=folders)

    return job


def test_it_logs_heldout_loss_and_the_evaluations_accuracy_without_changing_the_weights(job):
    watched = job("a", heldout_steps=2)
    counts = tune(watched)
    first, last = json.loads(Path(watched.logs, "curves.json").read_text())
    assert counts["perplexity"] == last["perplexity"] < first["perplexity"]
    assert counts.keys() >= {"bits_per_byte", "heldout_id", "heldout_text_id", "tokens"}

    cases = read_set(watched.inputs["cloze"], "validation")
    scores = PretrainedLm(Config(settings=watched.settings, inputs={"tune": watched.output})).score(cases)["pmi"]
    graded = zip(cases, scores, read_answers(watched.inputs["cloze"], "validation"), strict=True)
    correct = sum(choose(case, row) in correct_choices(case, answer) for case, row, answer in graded)
    assert last["validation_accuracy"] == correct / len(cases)

    unwatched = job("b", inputs=["stories"])
    tune(unwatched)
    assert len({Path(each.output, "model.safetensors").read_bytes() for each in (watched, unwatched)}) == 1


def test_its_cost_is_estimated_with_its_evaluations(job, monkeypatch):
    monkeypatch.setattr("model.training.trials.TIMED_SECONDS", 0)
    training = job("a", data_fraction=0.5)
    assert estimate(Job("", settings=training.settings, subjobs=[training]))["steps"] == 4


def test_the_stage_gets_the_validation_set(tmp_path, tiny_lm):
    assert plan(tmp_path, "tune", set=[f"lm.model={tiny_lm}"]).graph["tune"].monitors == ("cloze",)
