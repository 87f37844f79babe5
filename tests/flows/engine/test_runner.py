"""A stage is committed only if it finished."""

import json

import pytest

from common.errors import StageError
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
