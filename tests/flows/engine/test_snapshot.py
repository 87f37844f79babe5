"""No result is stored or served under the key of anything but what it was made from."""

import shutil
from contextlib import contextmanager

import pytest

from common.errors import StageError
from flows.store import digests
from tests.helpers import QUICK, artifact, build, contents, folder, pending, plan, replace_in
from tests.in_process import stages_in_process

pytestmark = pytest.mark.usefixtures("in_process")


def once_around(function, before, after=lambda: None):
    waiting = [True]

    @contextmanager
    def around(job):
        meant = job.function.endswith(function) and waiting and waiting.pop()
        if meant:
            before()
        yield
        if meant:
            after()

    return stages_in_process(around)


@pytest.mark.parametrize("undone", [False, True])
def test_an_input_edited_during_its_stage_is_read_again(tmp_path, data, built, undone):
    path, events = data / "rocstories/stories.csv", []
    text = path.read_text()
    with once_around(
        "prepare_stories", lambda: replace_in(path, " the ", " a "), lambda: undone and path.write_text(text)
    ):
        build(tmp_path / "store", "stories", data=data, events=events)
    assert any("stories.csv changed while it was being read" in event["message"] for event in events)
    assert (contents(tmp_path / "store", "stories", data=data) == contents(built, "stories")) == undone
    path.write_text(text)
    assert bool(pending(tmp_path / "store", "stories", data=data)) != undone


def test_work_on_an_edited_input_is_not_resumed_once_the_edit_is_undone(tmp_path, data):
    path = data / "rocstories/stories.csv"
    text = path.read_text()

    def undo_and_stop():
        path.write_text(text)
        raise KeyboardInterrupt

    with (
        once_around("prepare_stories", lambda: replace_in(path, " the ", " a "), undo_and_stop),
        pytest.raises(KeyboardInterrupt),
    ):
        build(tmp_path, "stories", data=data)
    build(tmp_path, "stories", data=data)
    assert folder(tmp_path, "stories", data=data).name.endswith("-2")


def test_a_scorer_edited_during_its_evaluation_is_run_again(store, tmp_path):
    scorer = tmp_path / "mine.py"
    scorer.write_text(
        "from model.evaluation.system import System\n"
        "class Mine(System):\n    note = 'old'\n    def score(self, cases): return {'s': [[0, 1]] * len(cases)}"
    )
    options = {"set": [f"systems.mine.scorer={scorer}:Mine"]}
    with once_around("stages.evaluate", lambda: replace_in(scorer, "old", "new")):
        build(store, "evaluate-mine", **options)
    assert artifact(store, "evaluate-mine", **options).manifest.counts["note"] == "new"
    replace_in(scorer, "new", "old")
    assert list(pending(store, "evaluate-mine", **options)) == ["evaluate-mine"]


def test_a_borrowed_model_that_is_replaced_during_the_run_stores_nothing(store, tmp_path):
    model = shutil.copytree(folder(store, "pretrain"), tmp_path / "model", ignore=shutil.ignore_patterns("manifest*"))
    options = {"use": [f"pretrain={model}"], "set": ["finetune.steps=2"]}
    other, original = (folder(store, stage) / "model.safetensors" for stage in ("finetune", "pretrain"))
    with once_around("finetune", lambda: shutil.copy(other, model)), pytest.raises(StageError, match="changed during"):
        build(store, "finetune", **options)
    shutil.copy(original, model)
    build(store, "finetune", **options)
    assert folder(store, "finetune", **options).name.endswith("-2")


@pytest.mark.parametrize("link", ["file", "folder"])
def test_weights_behind_a_link_are_in_the_key(store, tmp_path, monkeypatch, link):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    blobs = shutil.copytree(folder(store, "pretrain"), tmp_path / "blobs", ignore=shutil.ignore_patterns("manifest*"))
    model = tmp_path / "model"
    model.mkdir()
    for name in ("config.json", "tokenizer.model", "model.safetensors"):
        (model / name).symlink_to(blobs / name)
    if link == "folder":
        shutil.copy(blobs / "model.safetensors", tmp_path / "fixed")
        (model / "model.safetensors").unlink()
        (model / "model.safetensors").symlink_to(tmp_path / "fixed")
        (model / "shards").symlink_to(blobs)

    def keys():
        planned = plan(
            store, "finetune", "evaluate-pretrained-lm", use=[f"pretrain={model}"], set=[*QUICK, f"lm.model={model}"]
        )
        artifacts = {name: found for name, found, _ in planned.statuses() if found}
        return {planned.recipe(planned.graph[name], artifacts).key for name in planned.targets}

    before = keys()
    assert keys() == before
    shutil.copy(folder(store, "finetune") / "model.safetensors", blobs)
    assert keys().isdisjoint(before)
