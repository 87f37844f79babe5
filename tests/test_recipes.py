"""The examples of docs/recipes.md, as they are printed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from common.errors import InputError
from flows.config.data_folder import SAMPLE
from tests.helpers import ROOT, TINY_OPTIONS, dump, page

PAGE = (ROOT / "docs/recipes.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
FILES = dict(re.findall(r"`([\w./-]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def follow(built, command, tmp_path, monkeypatch):
    """Runs a section at the tests' sizes. Gives what each command printed, and the Python examples' variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("common.stopping.STOP_SIGNALS", ())  # An untracked run trains in a thread.
    shutil.copytree(built, "artifacts")
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    def follow(section):
        printed, variables = [], {}
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", SECTIONS[section], re.DOTALL):
            if language == "python":
                monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
                exec(code, variables := {**variables, "folder": "".join(printed[-1:]).strip()})
                continue
            for _, name, *arguments in map(shlex.split, code.splitlines()):
                options = {"run": [*TINY_OPTIONS, "--untracked"], "sentences": ["--set=pairs.heldout=0.3"]}.get(
                    name, []
                )
                printed.append(command(name, *options, *arguments).out)
        return printed, variables

    return follow


def test_audit_my_set(follow):
    (by_options, by_name), _ = follow("Audit my set")
    assert by_options.splitlines()[0] == by_name.splitlines()[0]
    assert "too small to test: 3 cases" in by_name
    assert Path("harder.csv").read_text() == FILES["quiz.csv"]


def test_compare_two_models(follow):
    (_, _, compared, differences), _ = follow("Compare two models")
    assert re.search(r"short \(pmi\) +long \(pmi\)", compared)
    assert re.search(r"shared: .*pretrain.*\n.*differs in finetune, evaluate", differences)
    assert re.search(r"\nfinetune +\d+\.\d .*bits per byte", differences)


def test_sweep_a_setting(follow, command):
    (swept, listed, predicted), _ = follow("Sweep a setting")
    assert [len(list(Path("artifacts").glob(f"{stage}/*"))) for stage in ("pretrain", "finetune")] == [1, 3]
    assert "test" not in swept
    assert re.search(r"finetune.learning_rate=0.01 \(\w+\) +finished.*\n +hlstm .*%\n", swept)
    assert [line.split(",")[0] for line in predicted.splitlines()] == ["id", "q1", "q2", "q3"]
    runs = json.loads(command("runs", "--sort=perplexity", "--json").out)
    assert [run["perplexity"] for run in runs] == sorted(run["perplexity"] for run in runs)
    assert [run["id"] for run in runs] == re.findall(r"(\w{6})\)? +finished", listed)
    (run,) = (run for run in runs if run["name"] == "finetune.learning_rate=0.01")
    assert run["settings"]["finetune.learning_rate"] == 0.01
    metrics = Path(command("path", "evaluate", f"--run={run['id']}").out.strip(), "metrics.json")
    assert run["validation_accuracy"] == json.loads(metrics.read_text())[0]["accuracy"]
    with pytest.raises(InputError, match="cannot be sorted by test accuracy"):
        command("runs", "--sort=test_accuracy")
    with pytest.raises(InputError, match="not 'fast'"):
        command("run", "--sweep=finetune.learning_rate=0.1,fast")
    assert len(json.loads(command("runs", "--json").out)) == len(runs)


def test_clean_my_books(follow, command):
    shutil.copy("my-books/tide.txt", "my-books/tide again.txt")
    shutil.copy(f"{SAMPLE}/books/the-ferry.txt", "my-books")
    Path("my-books/wiki.xml").write_bytes(dump(page("A weir is a low [[dam]]. It raises a river.", "Weir")))
    _, variables = follow("Clean my books")
    rows = variables["sentences"].to_pylist()
    assert [(row["position"], row["text"][:8]) for row in rows if row["file"].startswith("tide")] == list(
        enumerate(["The tide", "Two boat", "A boy wa", "He was h"])
    )
    assert [row["text"] for row in rows if row["document"] == "Weir"] == ["A weir is a low dam.", "It raises a river."]
    assert {row["split"] for row in rows} == {"train", "heldout"} == set(variables["by_split"])
    assert variables["pairs"].num_rows == sum(variables["by_split"].num_rows.values())
    assert variables["datasets"].load_dataset("clean")["train"].num_rows == sum(r["split"] == "train" for r in rows)
    with pytest.raises(InputError, match="will not be overwritten"):
        command("sentences", "my-books", "--out=clean")


def test_use_it_from_a_notebook(follow):
    _, variables = follow("Use it from a notebook")
    assert variables["cases"][:2].answers == [1, 2]
    assert [row["id"] for row in variables["mine"]] == ["q1", "q2", "q3"]
    accuracies = {row["name"]: row["accuracy"] for row in variables["comparison"]["systems"]}
    assert (accuracies["guess"], accuracies["always the first"]) == (2 / 3, 2 / 3)
    for name in ("cases", "mine", "comparison", "findings"):
        assert "<table>" in variables[name]._repr_html_()


def test_improve_my_training_data(follow):
    (_, kept, dropped, _, filtered, compared, listed), _ = follow("Improve my training data")
    assert kept.count("target:") == 10
    assert "== wikipedia, lines: heading" in dropped
    assert "== books, sentences: speech" in filtered
    assert [len(list(Path("artifacts").glob(f"{stage}/*"))) for stage in ("segment-books", "pairs")] == [1, 2]
    has_speech = {
        any('"' in target for target in pq.read_table(train)["target"].to_pylist())
        for train in Path("artifacts").glob("pairs/*/train")
    }
    assert has_speech == {True, False}
    assert re.search(r"filtered \(pmi\) +plain \(pmi\) .*significant", compared)
    assert "filters.speech.function" in listed
    assert "validation accuracy" in Path("speech.svg").read_text()


def test_plot_a_learning_curve(follow, command):
    follow("Plot a learning curve")
    assert Path("curve.pdf").read_bytes().startswith(b"%PDF")
    assert [len(list(Path("artifacts").glob(f"{stage}/*"))) for stage in ("stories", "bpe", "finetune")] == [1, 1, 3]
    runs = json.loads(command("runs", "--sort=finetune.data_fraction", "--json").out)
    trainings = [run["systems"][0]["training"][-1] for run in runs]
    assert len({training["heldout_id"] for training in trainings}) == 1
    assert trainings[0]["epochs"] > trainings[-1]["epochs"]
    assert all(training["tokens"] and training["training_seconds"] for training in trainings)
