"""The examples of docs/your-own.md, as they are printed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from benchmarks.headline import headline_table
from tests.helpers import ROOT, TINY_OPTIONS

PAGE = (ROOT / "docs/your-own.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
FILES = dict(re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))
# The page's own choice of systems must count.
SMALL = [option for option in TINY_OPTIONS if "report.systems" not in option]


@pytest.fixture
def follow(built, command, tmp_path, monkeypatch):
    """Runs a section's commands, at the tests' sizes, and gives what each printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("common.stopping.STOP_SIGNALS", ())  # An untracked run trains in a thread.
    shutil.copytree(built, "artifacts")
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(line, *options):
        line = re.sub(r"\$\((.*)\)", lambda inner: run(inner[1], *options).strip(), line)
        _, name, *arguments = shlex.split(line)
        return command(name, *arguments, *SMALL, *options, *(["--untracked"] if name == "run" else [])).out

    def follow(section, *options):
        (commands,) = re.findall(r"```sh\n(.*?)```", SECTIONS[section], re.DOTALL)
        return [run(line, *options) for line in commands.splitlines()]

    return follow


def newest(pattern):
    return max(Path("artifacts").glob(pattern), key=lambda path: path.stat().st_mtime)


def scored(stage):
    return {(metric["system"], metric["split"]) for metric in json.loads(newest(f"{stage}/*/metrics.json").read_text())}


def choices(printed):
    header, *rows = (line.split(",") for line in printed.splitlines())
    assert header == ["id", "choice", "score_1", "score_2", "score_3"]
    assert [(row[0], bool(row[-1])) for row in rows] == [("r1", True), ("r2", False)]
    return [int(row[1]) for row in rows]


def test_a_corpus(follow):
    sentences, trained = follow("A corpus")
    assert len(sentences.splitlines()) == 9
    assert "pretrain: " in trained
    documents = pq.read_table(newest("pairs/*/documents.parquet"), filters=[("source", "=", "news")]).to_pylist()
    assert [(row["file"], row["name"], row["kept"]) for row in documents] == [
        ("news.jsonl", f"n{n}", True) for n in "123"
    ]


def test_a_set_of_cases(follow):
    trained = set(Path("artifacts").glob("fi*/*"))
    _, predicted = follow("A set of cases", "--set=report.systems=hlstm,bow")
    assert {("hlstm", "riddles"), ("bow", "riddles")} <= scored("report")
    evaluated = pq.read_table(newest("evaluate/*/predictions.parquet"), filters=[("split", "=", "riddles")])
    assert choices(predicted) == evaluated["choice"].to_pylist()[:2]
    assert set(Path("artifacts").glob("fi*/*")) == trained


def test_a_variant(follow):
    follow("A variant", "--set=evaluate.generated=0")
    assert ("scratch-wide", "test") in scored("study")


def test_an_ensemble(follow):
    follow("An ensemble")
    assert ("mixed", "test") in scored("evaluate-mixed")


def test_a_network(follow):
    _, predicted = follow("A network")
    assert {("hlstm", "test"), ("gru", "test")} <= scored("report")
    assert choices(predicted)


def test_a_scorer(follow):
    follow("A scorer", "--set=sets.riddles.path=riddles.jsonl")
    predictions = pq.read_table(newest("evaluate-shortest/*/predictions.parquet")).to_pylist()
    assert [row["scores"] for row in predictions[-2:]] == [[-10, -8, -8], [-12, -15]]


def test_a_scorer_that_learns(follow):
    evaluated, predicted = follow("A scorer that learns")
    assert "good-words (supervised)" in evaluated
    assert choices(predicted)


@pytest.mark.parametrize("path", sorted((ROOT / "docs/metrics").iterdir()), ids=lambda path: path.stem)
def test_the_results_page_gives_the_measured_headline_figures(path):
    (metric,) = (each for each in json.loads(path.read_text()) if each["headline"] and each["split"] == "test")
    figure = "{:.1f} ({:.1f}–{:.1f})".format(*(100 * metric[name] for name in ("accuracy", "ci_low", "ci_high")))
    assert figure in (ROOT / "docs/results.md").read_text().replace("**", "")


def test_the_readme_has_the_table_of_the_measured_figures():
    assert headline_table() in (ROOT / "README.md").read_text()
