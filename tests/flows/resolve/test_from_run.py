"""`--from-run` starts from the options of a recorded run."""

import json
import os
import shutil
from pathlib import Path

import pytest

from common.errors import InputError
from common.migrations import upgrade_run
from flows.config.request import Request
from flows.engine.jobs import ignore_event
from flows.engine.runner import start_run
from flows.resolve.from_run import with_recorded_options
from tests.helpers import ROOT, folder, replace_in, request

SCORER = """
from storycloze import System

class Mine(System):
    def __init__(self, job, factor):
        super().__init__(job)
        self.factor = float(open(factor).read())

    def score(self, cases):
        return {"score": [[self.factor * len(ending) for ending in case.endings] for case in cases]}
"""
CONFIG = """
data.validation = "data/cloze/validation.csv"
[systems.mine]
scorer = "mine.py:Mine"
options.factor = "factor.txt"
"""


def record(store, *stages, **options):
    with start_run(request(store, *stages, **options), ignore_event, preflight=False):
        pass


def merged(store, **options):
    with with_recorded_options(Request(store=str(store), from_run="latest", **options), print) as found:
        return found


def test_it_works_from_another_folder_without_the_config_file(tmp_path, data, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"mine.py": SCORER, "factor.txt": "2", "mine.toml": CONFIG}.items():
        Path(name).write_text(text)
    command("run", "evaluate-mine", "--untracked", "--config=mine.toml", "--name=first", "--force=cloze")
    Path("mine.toml").unlink()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    options = ["--from-run=first", "--store=../artifacts"]

    rows = json.loads(command("status", "--json", *options).out)
    assert [(row["stage"], row["state"]) for row in rows] == [("cloze", "cached"), ("evaluate-mine", "cached")]
    assert "No training is pending" in command("estimate", *options).err
    assert command("adopt", *options).out.split() == ["cloze", "cached", "evaluate-mine", "cached"]
    shutil.copy(data / "cloze/test.csv", "here.csv")
    assert "10 test cases" in command("run", "--untracked", *options, "--set=data.test=here.csv").out
    assert os.getcwd() == str(tmp_path / "elsewhere")


def test_given_options_override_and_those_of_one_launch_are_not_kept(store, tmp_path):
    pairs = folder(store, "pairs")
    settings = ["compute.threads=1", "compute.torchrun=--nnodes=1"]
    options = {"runner": "DaskRunner", "beam_options": ["--x=1"], "image": "old", "use": [f"pairs={pairs}"]}
    record(store, "finetune", set=settings, force=["bpe"], only=True, name="base", **options)

    same = merged(store)
    assert (same.stages, same.use, same.force, same.only, same.name) == (["finetune"], options["use"], (), False, None)
    kept = {"compute.threads": 1, "compute.image": "old", "beam.options": ("--x=1",), "compute.torchrun": ()}
    assert same.settings().items() >= (kept | {"finetune.steps": 6}).items()

    (tmp_path / "new.toml").write_text("finetune.steps = 7\npretrain.steps = 7")
    given = {"config": str(tmp_path / "new.toml"), "set": ["pretrain.steps=8"], "force": ["pairs"]}
    changed = merged(store, stages=["pairs"], image="new", runner="DataflowRunner", **given)
    assert (changed.stages, changed.use) == (["pairs"], [])
    overridden = {"finetune.steps": 7, "pretrain.steps": 8, "compute.image": "new", "beam.options": ()}
    assert changed.settings().items() >= overridden.items()
    assert merged(store, image="").settings()["compute.image"] == ""


def test_real_data_does_not_inherit_the_short_training_of_the_sample(tmp_path, data):
    with start_run(Request(stages=["cloze"], store=f"{tmp_path}/store"), ignore_event, preflight=False):
        pass
    assert merged(tmp_path / "store").preset_name == "sample"
    assert merged(tmp_path / "store", data=str(data)).preset_name == "demo"


def test_the_sample_preset_is_inherited_if_it_was_not_the_default(tmp_path, data):
    for store, options in {"own": {"data": data}, "mixed": {"set": [f"data.books={data}/books"]}}.items():
        record(tmp_path / store, "cloze", preset="sample", **options)
        assert merged(tmp_path / store).preset_name == "sample"


def test_a_masked_credential_is_asked_for_again(tmp_path):
    record(tmp_path, "cloze", set=["data.vectors=https://me:hunter22@127.0.0.1/glove.txt"])
    with pytest.raises(InputError, match=r"without its credential.*--set data\.vectors="):
        merged(tmp_path)
    assert "***" not in str(merged(tmp_path, set=["data.vectors=glove.txt"]))


def test_runs_of_earlier_releases(tmp_path):
    store = shutil.copytree(ROOT / "tests/fixtures/store-v1-with-fit", tmp_path / "store-v1-with-fit")
    replace_in(next(store.glob("runs/*.json")), "--name kept", "--image old --set compute.threads=1 --name kept")
    with with_recorded_options(Request(store=str(store), from_run="kept"), print) as found:
        assert os.getcwd() == str(tmp_path)
    assert (found.stages, found.data) == (["pairs", "evaluate-bow", "evaluate-lexvec"], "/tmp/fixtures/data")
    assert found.settings().items() >= {"vectors.width": 8, "compute.image": "old", "compute.threads": 1}.items()
    with pytest.raises(InputError, match="did not record its options"):
        merged(ROOT / "tests/fixtures/store-v1")


def test_the_beam_options_of_an_earlier_release_come_from_its_command():
    stored = {"format_version": 2, "changed": {}, "external": {}}
    stored["command_line"] = "storycloze run --runner DataflowRunner --only --project p"
    assert upgrade_run(stored, "")["compute"] == {"beam.runner": "DataflowRunner", "beam.options": ["--project", "p"]}


def test_a_filters_paths_are_made_absolute_but_its_other_values_are_not(tmp_path, monkeypatch):
    record(tmp_path / "store", "cloze")
    monkeypatch.chdir(tmp_path)
    for name in ("mine.py", "block.txt", "regex"):
        Path(name).touch()
    given = ["a.function=mine.py:keep", "a.options.path=block.txt", "b.function=regex", "b.options.pattern=[a-z]*"]
    settings = merged(tmp_path / "store", set=[f"filters.{setting}" for setting in given]).settings()
    assert settings["filters.a.function"] == f"{tmp_path}/mine.py:keep"
    assert settings["filters.a.options"] == {"path": f"{tmp_path}/block.txt"}
    assert (settings["filters.b.function"], settings["filters.b.options"]) == ("regex", {"pattern": "[a-z]*"})
