"""A network in a user's file."""

import pytest

from common.cases import Case
from common.errors import InputError, StageError
from model.api import StoryModel
from model.training.trainer import Trainer
from tests.helpers import QUICK, build, folder, pending

pytestmark = pytest.mark.usefixtures("in_process")
NETWORK = """
from torch import nn

class Bigrams(nn.Module):
    def __init__(self, vocab_size, rate=0.5):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocab_size, vocab_size), nn.Dropout(rate)

    def forward(self, tokens):
        return self.dropout(self.embedding(tokens))
"""


@pytest.fixture
def mine(tmp_path):
    def mine(*settings, source=NETWORK, place="."):
        (tmp_path / place).mkdir(exist_ok=True)
        (tmp_path / place / "mine.py").write_text(source)
        return {"set": [*QUICK, f"network.architecture={tmp_path / place}/mine.py:Bigrams", *settings]}

    return mine


def test_its_code_and_options_are_in_its_key_and_its_place_is_not(tmp_path, mine):
    build(tmp_path, "finetune", **mine())
    assert pending(tmp_path, "finetune", **mine("network.hidden=99", place="moved")) == {}
    assert "{'rate': 0.1}" in pending(tmp_path, "finetune", **mine("network.options.rate=0.1"))["pretrain"]
    assert pending(tmp_path, "finetune", **mine(source=NETWORK.replace("0.5", "0.2")))["pretrain"] == "mine.py changed"


@pytest.mark.slow
def test_it_resumes_to_the_same_bytes_with_its_dropout(tmp_path, mine, monkeypatch):
    options, step = mine("finetune.steps=4", "finetune.checkpoint_steps=2"), Trainer.step

    def failing(trainer, number, batch):
        if number == 2:
            raise StageError("stopped")
        step(trainer, number, batch)

    build(tmp_path / "calm", "finetune", **options)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", failing)
        with pytest.raises(StageError):
            build(tmp_path / "stopped", "finetune", **options)
    build(tmp_path / "stopped", "finetune", **options)
    calm, stopped = (folder(tmp_path / name, "finetune", **options) for name in ("calm", "stopped"))
    assert (calm / "model.safetensors").read_bytes() == (stopped / "model.safetensors").read_bytes()


def test_the_code_in_its_folder_runs_only_on_trust(tmp_path, mine):
    build(tmp_path, "finetune", **mine())
    model = folder(tmp_path, "finetune", **mine())
    with pytest.raises(InputError, match="stored code is not run automatically"):
        build(tmp_path / "other", "evaluate", use=[f"finetune={model}"])
    assert "evaluate" in build(tmp_path / "other", "evaluate", use=[f"finetune={model}"], **mine())
    (tmp_path / "mine.py").unlink()
    with pytest.raises(InputError, match=r"code/.*mine\.py\. If you trust that code, pass --trust-code"):
        StoryModel(model)
    assert len(StoryModel(model, trust_code=True).score(["Tom ran."], ["He fell.", "He sat.", "He won."])) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.embedding(tokens)", "self.embedding(tokens.flip(1))", "is not causal"),
        ("self.embedding(tokens)", "self.embedding(tokens.flip(0))", "is not causal"),
        ("self.embedding(tokens)", "self.embedding(tokens)[..., :3]", r"returned \[2, 8, 3\].*shape \[2, 8, 400\]"),
        (
            "self.embedding(tokens)",
            "self.table(tokens)",
            r"mine\.py, line 10, on tokens of shape \[2, 8\]\. AttributeError",
        ),
        ("rate=0.5", "rate", "missing 1 required positional argument: 'rate'"),
        ("class Bigrams", "class Other", "no such class"),
    ],
)
def test_a_fault_is_named_before_any_text_is_read(tmp_path, mine, old, new, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path / "store", "finetune", **mine(source=NETWORK.replace(old, new)))
    assert not list(tmp_path.glob("store/*/*/"))


POSITIONS = """
import torch
from torch import nn

class Bigrams(nn.Module):
    def __init__(self, vocab_size, max_length):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, vocab_size)
        self.positions = nn.Embedding(max_length, 1)

    def forward(self, tokens):
        return self.embedding(tokens) + self.positions(torch.arange(tokens.shape[1]))
"""


@pytest.mark.parametrize(("steps", "length"), [(0, 641), (1, 2689)])
def test_too_few_positions_fail_in_the_trial_step(tmp_path, mine, steps, length):
    source = POSITIONS.replace("max_length):", "max_length=600):")
    with pytest.raises(InputError, match=rf"line 12, .*\[1, {length}\].*`max_length`.*network\.max_tokens"):
        build(tmp_path / "store", "finetune", **mine(f"pretrain.steps={steps}", source=source))
    assert not list(tmp_path.glob("store/*/*/"))


def test_it_is_told_the_longest_sequence_and_a_longer_case_is_scored_in_windows(tmp_path, mine):
    options = mine("network.max_tokens=4", source=POSITIONS)
    build(tmp_path, "finetune", **options)
    model = StoryModel(folder(tmp_path, "finetune", **options), trust_code=True)
    system = model._scorer.system
    assert system.network.module.positions.num_embeddings == 1 + 21 * 4
    short, long = (Case("", ["Tom ran."] * sentences, ["He fell.", "He won it."]) for sentences in (1, 70))
    assert (system.truncates(short), system.truncates(long)) == (False, True)
    # A position adds the same amount to every logit, so only the previous token affects a score.
    assert model.score(long.context, long.endings) == pytest.approx(model.score(short.context, short.endings), abs=1e-3)


@pytest.mark.parametrize(("parameter", "option"), [("max_length=700", []), ("max_length", ["max_length=700"])])
def test_its_own_max_length_is_kept(tmp_path, mine, parameter, option):
    source = POSITIONS.replace("max_length):", f"{parameter}):")
    options = mine(*(f"network.options.{text}" for text in option), source=source)
    build(tmp_path, "finetune", **options)
    network = StoryModel(folder(tmp_path, "finetune", **options), trust_code=True)._scorer.system.network
    assert network.module.positions.num_embeddings == 700
