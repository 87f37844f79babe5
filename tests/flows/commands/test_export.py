"""Systems by name: `predict --system`, `export`, and the same in Python."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
import transformers

from common.errors import InputError
from common.tables import read_cases
from flows.api import export_system, load_system
from flows.config.data_folder import SAMPLE
from model.api import StoryModel
from tests.helpers import TINY, build, folder, set_options

pytestmark = [pytest.mark.xdist_group("study"), pytest.mark.usefixtures("module_in_process")]
TEST_SET = f"{SAMPLE}/cloze/test.csv"
# One of each kind of folder.
SYSTEMS = [
    "hlstm",
    "dual-encoder",
    "ensemble",
    "dssm",
    "first",
    "lexvec",
    "chains-stories",
    "uw",
    "srinivasan",
    "sentence-lm",
    "chaturvedi",
]
PRETRAINED = ["pretrained-lm", "pretrained-lm-tuned", "entailment", "entailment-tuned"]


def evaluated(store, system, **options):
    stage = "evaluate" if system == "hlstm" else f"evaluate-{system}"
    rows = pq.read_table(folder(store, stage, **options) / "predictions.parquet", filters=[("split", "=", "test")])
    return rows.to_pylist()[:10]


def scores_of(model, store):
    cases = read_cases(str(folder(store, "cloze")))["test"]
    return model.score_many([(case.context, case.endings) for case in cases])


def choices_in(printed):
    return [int(row["choice"]) for row in csv.DictReader(printed.out.splitlines())]


@pytest.mark.parametrize("system", SYSTEMS + PRETRAINED)
def test_a_system_scores_as_it_was_evaluated_by_name_and_exported(studied, sizes, tmp_path, system):
    options = {"store": studied, "set": [*TINY, *sizes]}
    expected = [pytest.approx(row["scores"], abs=1e-4) for row in evaluated(studied, system, set=sizes)]
    assert scores_of(load_system(system, **options), studied) == expected
    export_system(system, tmp_path / "exported", **options)
    moved = (tmp_path / "exported").rename(tmp_path / "moved")
    assert scores_of(StoryModel(moved), studied) == expected
    # Neither the store nor a base model's folder is named.
    assert str(tmp_path.parent) not in (moved / "system.json").read_text()
    assert not any(path.is_symlink() for path in moved.rglob("*"))


def test_with_no_options_a_system_has_the_settings_of_its_run(studied, sizes, command):
    printed = command("predict", TEST_SET, "--system=pretrained-lm-tuned", f"--store={studied}")
    assert choices_in(printed) == [row["choice"] for row in evaluated(studied, "pretrained-lm-tuned", set=sizes)]
    assert "the latest finished run" in printed.err
    assert "pretrained on web text" in printed.err


def test_a_system_that_needs_no_training_needs_no_store(tiny_nli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = shutil.copytree(tiny_nli, "nli")
    predicted = command("predict", TEST_SET, "--system=entailment", f"--set=nli.model={model}")
    assert "no accuracy" in command("export", "entailment", "exported", f"--set=nli.model={model}").err
    shutil.rmtree(model)
    assert command("predict", TEST_SET, "--model=exported").out == predicted.out
    assert choices_in(command("predict", TEST_SET, "--system=first")) == [1] * 10
    assert [path.name for path in tmp_path.iterdir()] == ["exported"]


def test_the_card(studied, sizes, command, tmp_path):
    cards = {}
    for system in ("entailment-tuned", "hlstm"):
        command("export", system, tmp_path / system, f"--store={studied}", *set_options(*sizes))
        cards[system] = (tmp_path / system / "README.md").read_text()
    metrics = json.loads((folder(studied, "evaluate-entailment-tuned", set=sizes) / "metrics.json").read_text())
    figure = "{:.1f} ({:.1f}–{:.1f})".format(*(100 * metrics[1][key] for key in ("accuracy", "ci_low", "ci_high")))
    for text in (f"| test | score (headline) | 10 | {figure} |", "validation, cross-validated", "labels: supervised"):
        assert text in cards["entailment-tuned"]
    assert "| cc0-1.0 | models/nli/larger-nli" in cards["entailment-tuned"]
    for text in ("Cloze labels: none", "| books | the-ferry.txt |", "no base model", "Evaluated on the bundled"):
        assert text in cards["hlstm"]
    assert "**Made from the bundled sample** (validation)" in cards["entailment-tuned"]
    assert "test" not in next(line for line in cards["hlstm"].splitlines() if "Made from the bundled" in line)


def test_what_a_user_might_not_expect_is_said(built, tiny_nli, command, tmp_path):
    large = f"--set=systems.entailment-large.set.nli.model={tiny_nli}"
    assert (
        "has its own nli.model"
        in command("predict", TEST_SET, "--system=entailment-large", large, "--set=nli.model=x").err
    )
    (tmp_path / "cases.json").write_text('{"story": "It ran.", "endings": ["Zzz.", "Qqq."]}')
    printed = command("predict", tmp_path / "cases.json", "--system=bow", f"--store={built}", "--preset=demo")
    assert all(text in printed.err for text in ("System: bow, from", "bundled sample", "1 choice was a tie"))
    assert load_system("bow", store=built, device="cpu").choose(["It ran."], ["Zzz.", "Qqq."]) == 1


LONGEST = """
from model.evaluation.system import System


class Longest(System):
    def score(self, cases):
        return {"length": [[len(ending) for ending in case.endings] for case in cases]}
"""


def test_a_users_code_is_exported_and_runs_only_if_named_or_trusted(store, tmp_path):
    (tmp_path / "mine.py").write_text(LONGEST)
    declared = [f"systems.longest.scorer={tmp_path}/mine.py:Longest"]
    build(store, "evaluate-longest", set=declared)
    assert load_system("longest", set=declared).score(["It ran."], ["A.", "Bee."]) == [2, 4]
    with pytest.raises(InputError, match="--trust-code"):
        load_system("longest", store=store)
    export_system("longest", tmp_path / "exported", store=store)
    (tmp_path / "mine.py").unlink()
    with pytest.raises(InputError, match="--trust-code"):
        StoryModel(tmp_path / "exported")
    assert StoryModel(tmp_path / "exported", trust_code=True).score(["It ran."], ["A.", "Bee."]) == [2, 4]


def test_refusals(built, tiny_lm, tmp_path):
    with pytest.raises(InputError, match=r"no system 'entailmant'\. Did you mean entailment"):
        load_system("entailmant", store=built)
    with pytest.raises(InputError, match="Build it with `storycloze run fit-bow`"):
        export_system("bow", tmp_path / "exported", store=tmp_path / "absent")
    with pytest.raises(InputError, match=r"fit-cnn stage of the run .* was not built"):
        load_system("cnn", store=built, run="latest")
    with pytest.raises(InputError, match="has the labels"):
        export_system("entailment", tmp_path / "exported", set=[f"nli.model={tiny_lm}"])
    with pytest.raises(InputError, match=r"Pass it as the system hf:"):
        StoryModel(tiny_lm)
    with pytest.raises(InputError, match="as lists"):
        load_system("first", set="nli.model=x")
    (tmp_path / "notes.txt").write_text("Mine.")
    with pytest.raises(InputError, match="not an empty folder"):
        export_system("first", tmp_path)
    assert list(Path(tmp_path).iterdir()) == [tmp_path / "notes.txt"]


def test_an_exported_tuned_model_is_a_hugging_face_model(studied, sizes, tiny_lm, tmp_path):
    export_system("pretrained-lm-tuned", tmp_path / "tuned", store=studied, set=[*TINY, *sizes])
    assert [path.relative_to(tmp_path) for path in tmp_path.rglob("*.safetensors")] == [Path("tuned/model.safetensors")]
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    tuned = safetensors.torch.load_file(folder(studied, "tune", set=sizes) / "model.safetensors")
    torch.testing.assert_close(dict(model.state_dict()), tuned, rtol=0, atol=0)
    tokenizers = map(transformers.AutoTokenizer.from_pretrained, (tmp_path / "tuned", tiny_lm))
    assert len({tuple(tokenizer("Tom ran home.")["input_ids"]) for tokenizer in tokenizers}) == 1
