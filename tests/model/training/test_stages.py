"""What a training stage trains on, and the counts that it returns."""

import os
import re
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest

from common.errors import InputError, StageError
from flows.config.load import load_settings
from model.data.chains import sources_in
from model.training.checkpoints import load_checkpoint, save_checkpoint
from model.training.heldout import HeldoutSet
from model.training.stages import finetune, pretrain
from model.training.trainer import Trainer
from tests.helpers import folder, pending, without_time
from tests.model.small_networks import after_step
from tests.model.training.helpers import continuing, weights

pytestmark = pytest.mark.slow


@pytest.fixture
def finetuning(job, built):
    def finetuning(name, *assignments):
        training = job(name, *assignments)
        return replace(
            training,
            settings={"finetune": training.settings["pretrain"], "compute": training.settings["compute"]},
            inputs={stage: str(folder(built, stage)) for stage in ("pretrain", "stories")},
        )

    return finetuning


def stop_at(step, monkeypatch, stage, training):
    with monkeypatch.context() as patch:
        after_step(patch, step, lambda _: os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(StageError, match=f"Stopped at step {step}"):
            stage(training)


def test_a_fraction_trains_on_fewer_stories_and_resumes_exactly(finetuning, monkeypatch, caplog):
    calm, stopped = (finetuning(name, "pretrain.data_fraction=0.3") for name in "ab")
    counts = finetune(calm)
    (whole,) = sources_in(calm.inputs["stories"], "train")
    documents, pairs = map(int, re.search(r"selects (\d+) documents with (\d+) of", caplog.text).groups())
    assert 0 < pairs == 5 * documents < whole.pairs / 2
    assert counts["selected"] == {"documents": documents, "pairs": pairs}
    assert counts["passes"] == counts["pairs"] / pairs
    stop_at(5, monkeypatch, finetune, stopped)
    assert without_time(finetune(stopped)) == without_time(counts)
    assert weights(stopped) == weights(calm)


def test_a_fraction_changes_the_key_of_no_text_stage(built):
    assert list(pending(built, "finetune", set=["pretrain.data_fraction=0.5"])) == ["pretrain", "finetune"]


def test_a_fraction_that_selects_nothing_is_rejected(job):
    with pytest.raises(InputError, match=r"pretrain\.data_fraction must be at least"):
        load_settings("demo", None, ["pretrain.data_fraction=0"])
    with pytest.raises(InputError, match=r"selects no document.*Raise pretrain\.data_fraction"):
        pretrain(job("a", "pretrain.data_fraction=1e-6"))


def test_continuing_with_another_fraction_is_training_on_other_text(job, caplog):
    earlier = job("a", "pretrain.steps=2")
    pretrain(earlier)
    pretrain(continuing(earlier, job("b", "pretrain.steps=3", "pretrain.data_fraction=0.99999")))
    assert "trained on other text" in caplog.text


def test_tokens_and_seconds_add_up_over_a_resume(job, monkeypatch):
    step = Trainer.step
    tokens = []

    def slow_step(trainer, number, data):
        tokens.extend(batch.tokens for batch in data.micro_batches.values() if batch)
        time.sleep(1 if number == 0 else 0)
        step(trainer, number, data)

    monkeypatch.setattr(Trainer, "step", slow_step)
    training = job("a", "pretrain.steps=4", "pretrain.accumulation=2")
    began = time.monotonic()
    stop_at(3, monkeypatch, pretrain, training)
    counts = pretrain(training)
    assert counts["tokens"] == sum(tokens)
    assert 1 < counts["training_seconds"] < time.monotonic() - began


def test_a_checkpoint_without_totals_gives_no_totals_even_after_another_resume(job, monkeypatch):
    training = job("a")
    stop_at(3, monkeypatch, pretrain, training)
    checkpoints = f"{training.work}/checkpoints"
    checkpoint = load_checkpoint(checkpoints)
    del checkpoint.state["totals"]
    save_checkpoint(checkpoints, checkpoint)
    stop_at(6, monkeypatch, pretrain, training)
    assert not pretrain(training).keys() & {"tokens", "training_seconds"}


def test_the_heldout_ids_say_which_results_are_comparable(job, built, tokenizer, tmp_path):
    def ids(name, *assignments, **inputs):
        training = job(name, "pretrain.steps=1", *assignments)
        counts = pretrain(replace(training, inputs=training.inputs | inputs))
        return counts["heldout_id"], counts["heldout_text_id"]

    base = ids("base")
    assert ids("same", "pretrain.seed=1", "network.hidden=8", "pretrain.data_fraction=0.7") == base
    assert not set(ids("truncated", "network.max_tokens=9")) & set(base)
    assert not set(ids("sample", pairs=str(folder(built, "stories")))) & set(base)
    Path(tmp_path, "tokenizer.model").write_bytes(tokenizer.proto)
    heldout_id, text_id = ids("tokenizer", bpe=str(tmp_path))
    assert (heldout_id == base[0], text_id == base[1]) == (False, True)


@pytest.mark.parametrize(
    ("fraction", "perplexities", "warnings", "is_recorded"),
    [
        (0.1, [30, 20, 22, 25, 28, 30], 1, True),
        (0.1, [30, 20, 22, 25, 21, 19], 1, False),
        (0.1, [30, 20, 20.1, 20.2, 20.1, 20.2], 0, False),
        (1, [30, 20, 22, 25, 28, 30], 0, False),
    ],
)
def test_overfitting_is_many_passes_and_a_rising_heldout_loss(
    finetuning, monkeypatch, caplog, fraction, perplexities, warnings, is_recorded
):
    measured = iter([*perplexities, perplexities[-1]])
    monkeypatch.setattr(HeldoutSet, "measure", lambda *_: {"perplexity": next(measured)})
    training = finetuning("a", "pretrain.heldout_steps=2", f"pretrain.data_fraction={fraction}")
    training.settings["finetune"]["batch_pairs"] = sources_in(training.inputs["stories"], "train")[0].pairs // 6
    stop_at(9, monkeypatch, finetune, training)
    counts = finetune(training)
    assert len(re.findall(r"warning: .*overfitting.*finetune\.steps.*/best", caplog.text)) == warnings
    assert ("from 20.0 at step 4 to 30.0 at step 12" in counts.get("overfitting", "")) == is_recorded
    assert ("overfitting" in counts) == is_recorded


@pytest.mark.parametrize(("max_epochs", "passes"), [(0.5, 0.5), (1000, None)])
def test_training_stops_at_the_lower_of_steps_and_max_epochs(finetuning, max_epochs, passes):
    limits = ["pretrain.steps=40", "pretrain.batch_pairs=5", f"pretrain.max_epochs={max_epochs}"]
    counts = finetune(finetuning("a", *limits))
    if passes:
        assert counts["passes"] == pytest.approx(passes, abs=0.02)
    else:
        assert counts["steps"] == 40


def test_a_minimum_context_that_no_target_has_is_rejected(finetuning, built):
    with pytest.raises(InputError, match="nothing to train on"):
        finetune(finetuning("a", "pretrain.min_context=5"))
    with pytest.raises(InputError, match=r"min_context = 3 is above finetune\.max_context = 2"):
        pending(built, "finetune", set=["finetune.min_context=3", "finetune.max_context=2"])


def test_continuing_beyond_max_epochs_names_that_setting(finetuning):
    first, second = (finetuning(name, "pretrain.max_epochs=0.5") for name in "ab")
    finetune(first)
    with pytest.raises(InputError, match=r"Set finetune\.max_epochs to the new"):
        finetune(replace(second, inputs=second.inputs | {"continued": first.output}))
