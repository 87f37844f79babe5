"""A network in a user's file."""

import pytest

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
