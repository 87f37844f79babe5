"""A stage is committed only if it finished, and a command's output appears whole or not at all."""

import json
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from common import files
from common.errors import InputError, StageError
from flows.api import export_system
from flows.config.sources import SAMPLE
from model.api import StoryModel
from tests.helpers import build, folder

SCORER = """
import json, os
from storycloze import System
class Mine(System):
    def score(self, cases):
        {}
        return {{"s": [[len(ending) for ending in case.endings] for case in cases]}}
"""


def scorer_that(tmp_path, statement):
    (tmp_path / "mine.py").write_text(SCORER.format(statement))
    return {"set": [f"systems.mine.scorer={tmp_path}/mine.py:Mine"]}


def test_a_scorers_output_is_never_taken_for_an_event(store, tmp_path):
    lines = ['{"event": "scoring"}', '{"event": "error", "kind": "input", "message": "not ours"}']
    options, events = scorer_that(tmp_path, f"print(*{lines!r}, sep='\\n', flush=True)"), []
    build(store, "evaluate-mine", events=events, **options)
    assert json.loads((folder(store, "evaluate-mine", **options) / "metrics.json").read_text())[0]["n"] == 10
    assert {event["message"] for event in events if event["event"] == "log"} == set(lines)


@pytest.mark.parametrize("status", [0, 3])
def test_a_process_that_exits_early_is_not_committed(store, tmp_path, status):
    options = scorer_that(tmp_path, f"print(json.dumps(dict(event='done')), flush=True); os._exit({status})")
    with pytest.raises(StageError, match=f"status {status}"):
        build(store, "evaluate-mine", **options)
    assert not list(store.glob("evaluate-mine/*/manifest.json"))


def test_a_stage_without_its_outputs_is_not_committed(store, in_process, monkeypatch):
    monkeypatch.setattr("model.evaluation.stages.write_results", lambda *arguments, **keywords: None)
    with pytest.raises(StageError, match=r"did not write predictions\.parquet"):
        build(store, "evaluate-first")
    assert not list(store.glob("evaluate-first/*/manifest.json"))


KILLED_AFTER_WRITING = """
import os, sys
from common import files
from flows.cli.main import main
suffix, write = sys.argv.pop(1), files.write_bytes
def write_and_die(url, data):
    write(url, data)
    if url.endswith(suffix):
        os.kill(os.getpid(), 9)
files.write_bytes = write_and_die
main()
"""


def kill_after_writing(suffix, *arguments):
    result = subprocess.run([sys.executable, "-c", KILLED_AFTER_WRITING, suffix, *map(str, arguments)])
    assert result.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_killed_sentences_leaves_no_folder_and_can_be_repeated(tmp_path, command):
    arguments = ["sentences", f"{SAMPLE}/books", "--out", tmp_path / "clean"]
    kill_after_writing(".parquet", *arguments)
    assert not (tmp_path / "clean").exists()
    assert command(*arguments).out.startswith(f"{len(pq.read_table(tmp_path / 'clean')):,} sentences")
    assert [path.name for path in tmp_path.iterdir()] == ["clean"]


def test_a_killed_export_leaves_no_folder_and_can_be_repeated(built, tmp_path):
    kill_after_writing("system.json", "export", "hlstm", tmp_path / "model", "--store", built)
    assert not (tmp_path / "model").exists()
    export_system("hlstm", tmp_path / "model", store=built)
    assert len(StoryModel(tmp_path / "model").score(["It ran."], ["A.", "B."])) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.slow
def test_a_folder_that_cannot_be_renamed_does_not_load_until_it_is_whole(tmp_path, command, monkeypatch):
    """An object store has no rename, and neither has the current folder."""
    monkeypatch.chdir(tmp_path)
    arguments, copy = ["sentences", f"{SAMPLE}/books", "--out", "."], files.copy

    def interrupted(source, target):
        copy(source, target)
        if "unfinished" not in target:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(files, "copy", interrupted)
        assert not command(*arguments).out
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(tmp_path)
    assert command(*arguments).out == f"{len(pq.read_table(tmp_path)):,} sentences: .\n"
    with pytest.raises(InputError, match="not an empty folder"):
        command(*arguments)
