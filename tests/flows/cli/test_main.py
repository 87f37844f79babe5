import csv
import json
import os
import subprocess
import sys
from importlib import metadata

import pyarrow.parquet as pq
import pytest

from flows.engine.progress import progress_text
from tests.helpers import TINY_OPTIONS, folder, storycloze


def test_help_imports_nothing_slow():
    script = "import sys, flows.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"torch", "prefect", "apache_beam", "spacy", "pyarrow", "fsspec"}.isdisjoint(modules)


def test_status_and_path(built):
    rows = json.loads(
        storycloze("status", "--json", "--store", built, *TINY_OPTIONS, "--set", "finetune.steps=7").stdout
    )
    assert rows[0] == {"stage": "segment-wikipedia", "state": "cached", "reason": "up to date"}
    assert rows[7] == {"stage": "finetune", "state": "pending", "reason": "finetune.steps: 6 -> 7"}
    assert "has no finetune" in storycloze("path", "finetune", "--store", built, "--preset=demo", status=2).stderr
    for options in (TINY_OPTIONS, [], ["--set=compute.device=cpu"]):
        assert storycloze("path", "finetune", "--store", built, *options).stdout == f"{folder(built, 'finetune')}\n"


@pytest.mark.slow
def test_sentences_even_in_an_ascii_locale(data):
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    lines = storycloze(
        "sentences", data / "books/the-ferry.txt", data / "wikipedia", env=environment
    ).stdout.splitlines()
    assert any("°" in line for line in lines)
    assert lines[0] == "The ferry had not run for three days, and Nora was tired of looking at the river."
    assert "Adults weigh about 11 g and have a short, upright tail." in lines


def test_predict_agrees_with_evaluate_and_keeps_ids_as_text(built, data):
    path = data / "cloze/test.csv"
    path.write_text(path.read_text().replace("test-1,", "=1+1,"))
    rows = list(csv.reader(storycloze("predict", path, "--store", built).stdout.splitlines()))
    filters = [("split", "=", "test"), ("rule", "=", "pmi")]
    evaluated = pq.read_table(folder(built, "evaluate") / "predictions.parquet", filters=filters)
    assert (rows[0][:2], rows[1][0], rows[2][0]) == (["id", "choice"], "'=1+1", "test-2")
    assert [int(row[1]) for row in rows[1:]] == evaluated["choice"].to_pylist()


def test_generate(built):
    options = ["--model", folder(built, "finetune"), "--sentences", 2]
    assert len(storycloze("generate", "Tom ran. He fell.", *options).stdout.splitlines()) == 2


def test_progress_gives_a_rate_and_the_time_left():
    event = {"done": 100, "total": 1000, "unit": "steps", "rate": 10, "detail": ""}
    assert progress_text(event) == "100 of 1,000 steps, 10.0 steps/s, 0:01:30 left"
    assert progress_text({**event, "rate": 0.025}) == "100 of 1,000 steps, 0.025 steps/s, 10:00:00 left"


@pytest.mark.parametrize("arguments", [["gc", "--preset=cpu"], ["path", "pairs", "--runner=x"], ["adopt", "--only"]])
@pytest.mark.slow
def test_a_command_refuses_an_option_that_it_would_ignore(arguments, tmp_path):
    assert arguments[-1].partition("=")[0] in storycloze(*arguments, cwd=tmp_path, status=2).stderr


def test_version():
    assert storycloze("--version").stdout == f"storycloze {metadata.version('storycloze')}\n"


def test_of_several_settings_files_the_last_is_taken_and_the_others_are_named(built, tmp_path):
    (tmp_path / "last.toml").write_text("[pairs]\nmin_words = 9\n")
    options = ["--config", "first.toml", "--config", tmp_path / "last.toml", *TINY_OPTIONS]
    printed = storycloze("status", "--store", built, *options)
    assert "Only the last --config is read. These files were ignored: first.toml" in printed.stderr
    assert "pairs.min_words: 4 -> 9" in printed.stdout
