import pytest

from flows.config.data_folder import SAMPLE, SAMPLE_NAME
from flows.config.request import Request


@pytest.mark.parametrize(
    ("options", "preset"),
    [
        ({}, "sample"),
        ({"data": SAMPLE}, "sample"),
        ({"set": ["finetune.learning_rate=0.1", "data.books=none"]}, "sample"),
        ({"data": SAMPLE_NAME, "set": ["sets.mine.path=cases.csv"]}, "sample"),
        ({"preset": "demo"}, "demo"),
        ({"set": ["pretrain.steps=60"]}, "demo"),
        ({"data": "data"}, "demo"),
        ({"set": ["data.rocstories=stories.csv"]}, "demo"),
        ({"use": ["pairs=elsewhere/pairs"]}, "demo"),
        ({"data": SAMPLE_NAME, "set": ["corpora.news.path=news"]}, "demo"),
        ({"data": SAMPLE_NAME, "set": ["finetune.continue_from=elsewhere/model"]}, "demo"),
    ],
)
def test_training_is_shortened_only_on_the_sample_and_unless_its_length_is_given(options, preset):
    request = Request(**options)
    assert request.preset_name == preset
    assert request.settings()["finetune.steps"] == {"sample": 12, "demo": 60}[preset]


def test_given_steps_apply_on_the_sample_and_are_the_only_change():
    request = Request(set=["finetune.steps=100"])
    assert request.changes(request.settings()) == {"finetune.steps": 100}


def test_the_sample_preset_differs_from_demo_only_in_training():
    sample = Request(preset="sample").settings()
    assert all("pretrain." in key or "finetune." in key for key in Request(preset="demo").changes(sample))


def test_all_runs_of_a_sweep_have_one_preset():
    def presets(sweep):
        return [run.preset_name for run in Request(data=SAMPLE_NAME, sweep=[sweep]).swept()]

    assert presets("corpora.mine.path=none,mine.txt") == ["demo", "demo"]
    assert presets("finetune.steps=1,2") == ["sample", "sample"]


def test_an_artifact_of_a_run_that_used_the_sample_may_hold_the_users_text(tmp_path):
    (tmp_path / "manifest.json").write_text('{"sample": true}')
    assert Request(use=[f"pairs={tmp_path}"]).preset_name == "demo"
