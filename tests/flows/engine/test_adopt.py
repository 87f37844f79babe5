"""An upgrade costs no training."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from common.errors import InputError
from flows.engine import plan as planning
from flows.report.provenance import as_typed
from flows.store.runs import read_runs
from tests.helpers import (
    HALF_TRAINED,
    QUICK,
    ROOT,
    TINY_OPTIONS,
    artifact,
    build,
    contents,
    folder,
    pending,
    set_options,
)
from tests.in_process import stages_in_process, stopping_after


def outcomes(printed):
    return dict(line.split(maxsplit=1) for line in printed.out.splitlines())


def upgrade(monkeypatch, library):
    version = planning.library_version
    monkeypatch.setattr(planning, "library_version", lambda name: "9.9" if name == library else version(name))


def copy_of(fixture, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures" / fixture, tmp_path / "store")


@pytest.mark.slow
def test_the_first_releases_artifacts_are_taken_over_and_the_report_says_so(command, tmp_path):
    store = copy_of("store-v1", tmp_path)
    old = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    assert "run `storycloze adopt`" in pending(store)["segment-books"]
    with pytest.raises(InputError, match="run `storycloze adopt` with the same options"):
        command("path", "finetune", "--store", store, *TINY_OPTIONS)
    command("adopt", "--store", store, *TINY_OPTIONS)
    assert list(pending(store)) == ["fit-bow", "evaluate-bow", "report"]
    model = artifact(store, "finetune")
    (adoption,) = model.manifest.adopted
    assert adoption["from"] == "3d047d98943f-1"
    assert "code changed: model/networks/hierarchical.py" in adoption["changes"]
    assert (folder(store, "finetune") / "model.safetensors").read_bytes() == old[
        store / "finetune/3d047d98943f-1/model.safetensors"
    ]
    assert build(store) == ["fit-bow", "evaluate-bow", "report"]
    assert "3d047d98943f-1" in (folder(store, "report") / "report.html").read_text()
    command("gc", "--yes", "--store", store)
    assert {path: path.read_bytes() for path in old} == old


@pytest.mark.slow
def test_the_first_releases_half_trained_checkpoint_is_resumed(command, tmp_path, caplog):
    store = copy_of("store-v1-half-trained", tmp_path)
    other_seed = outcomes(
        command("adopt", "pretrain", "--store", store, *set_options(*HALF_TRAINED, "pretrain.seed=1"))
    )
    assert (other_seed["bpe"][:7], other_seed["pretrain"]) == ("adopted", "pending (not cached)")
    assert "since its checkpoint of step 12" in pending(store, "pretrain", set=HALF_TRAINED)["pretrain"]
    adopted = outcomes(command("adopt", "pretrain", "--store", store, *set_options(*HALF_TRAINED)))
    assert adopted["pretrain"].startswith("adopted the checkpoint of step 12")
    assert build(store, "pretrain", set=HALF_TRAINED) == ["pretrain"]
    assert "resuming from the checkpoint of step 12" in caplog.text
    manifest = artifact(store, "pretrain", set=HALF_TRAINED).manifest
    assert (manifest.counts["steps"], manifest.adopted[0]["checkpoint_step"]) == (20, 12)
    assert not manifest.counts.keys() & {"tokens", "training_seconds"}


def test_after_a_new_library_run_points_to_adopt_which_leaves_everything_cached(store, command, monkeypatch):
    before, events = contents(store, "evaluate"), []
    upgrade(monkeypatch, "torch")
    with stages_in_process(stopping_after("pretrain")), pytest.raises(KeyboardInterrupt):
        build(store, events=events)
    assert "run `storycloze adopt`" in events[0]["message"]
    assert outcomes(command("adopt", "--store", store, *TINY_OPTIONS))["report"].startswith("rebuilt")
    assert (pending(store), contents(store, "evaluate")) == ({}, before)
    assert "torch: 2." in (folder(store, "report") / "report.html").read_text()
    assert json.loads(command("runs", "--json", "--store", store).out)[0]["command"].startswith("storycloze adopt")


@pytest.mark.slow
def test_an_attempt_of_the_new_code_is_left_as_it_is(command, tmp_path, monkeypatch):
    build(tmp_path, "finetune", set=QUICK)
    upgrade(monkeypatch, "torch")
    with stages_in_process(stopping_after("finetune")), pytest.raises(KeyboardInterrupt):
        build(tmp_path, "finetune", set=QUICK)
    (begun,) = (path.parent for path in tmp_path.glob("finetune/*/work"))
    assert "or let `run` finish" in pending(tmp_path, "finetune", set=QUICK)["finetune"]
    command("adopt", "finetune", "--store", tmp_path, *set_options(*QUICK))
    assert folder(tmp_path, "finetune", set=QUICK) != begun
    assert (begun / "work/recipe.json").exists()


def test_the_closest_is_adopted_and_not_the_newest(command, tmp_path, monkeypatch):
    build(tmp_path, "cloze")
    original = folder(tmp_path, "cloze")
    with monkeypatch.context() as experiment:
        upgrade(experiment, "ftfy")
        build(tmp_path, "cloze")
    upgrade(monkeypatch, "pyarrow")
    assert outcomes(command("adopt", "cloze", "--store", tmp_path))["cloze"].startswith(
        f"adopted {original.name} (pyarrow"
    )


def test_the_first_releases_rankers_are_not_offered(tmp_path):
    store = copy_of("store-v1", tmp_path)
    (path,) = store.glob("pretrain/*/manifest.json")
    use = [f"{stage}={next(store.glob(f'{stage}/*'))}" for stage in ("pairs", "bpe")]
    assert "adopt" in pending(store, "pretrain", use=use)["pretrain"]
    manifest = json.loads(path.read_text())
    manifest["code"]["model/networks/dssm.py"] = "11e30e9dc2107d81"
    path.write_text(json.dumps(manifest))
    assert "adopt" not in pending(store, "pretrain", use=use)["pretrain"]


@pytest.mark.slow
def test_a_checkpoint_is_adopted_across_a_new_library(command, tmp_path, monkeypatch):
    with stages_in_process(stopping_after("finetune")), pytest.raises(KeyboardInterrupt):
        build(tmp_path, "finetune", set=QUICK)
    upgrade(monkeypatch, "torch")
    for expected in ("adopted the checkpoint of step 2", "pending (an earlier attempt is unfinished)"):
        assert outcomes(command("adopt", "finetune", "--store", tmp_path, *set_options(*QUICK)))["finetune"].startswith(
            expected
        )


def test_other_settings_data_or_a_users_own_code_are_never_adopted(store, data, command, tmp_path, monkeypatch):
    scorer = tmp_path / "mine.py"
    source = (
        "from storycloze import System\n"
        "class Mine(System):\n    note = '{}'\n    def score(self, cases): return dict(s=[[0, 1]] * len(cases))"
    )
    scorer.write_text(source.format("old"))
    mine = f"systems.mine.scorer={scorer}:Mine"
    build(store, "evaluate-mine", set=[mine])
    scorer.write_text(source.format("new"))
    (data / "books/the-ferry.txt").write_text("Another book.")
    upgrade(monkeypatch, "pyarrow")
    options = ["--data", data, "--store", store, *set_options(mine, "stories.seed=1")]
    found = outcomes(command("adopt", "evaluate-mine", "pairs", "stories", *options))
    assert [stage for stage in found if found[stage].startswith("adopted")] == ["segment-wikipedia", "cloze"]


@pytest.mark.slow
def test_a_system_that_the_first_release_fitted_within_its_evaluation_is_made_again(command, tmp_path):
    store = copy_of("store-v1", tmp_path)
    shutil.copytree(store / "evaluate", store / "evaluate-bow")
    assert outcomes(command("adopt", "--store", store, *TINY_OPTIONS))["fit-bow"].startswith("rebuilt")
    assert list(pending(store)) == ["report"]


@pytest.mark.slow
def test_adopted_work_serves_a_new_corpus_and_a_new_set(command, tmp_path, data):
    store = copy_of("store-v1", tmp_path)
    command("adopt", "--store", store, *TINY_OPTIONS)
    rebuilt = build(store, "evaluate", set=[f"sets.more.path={data}/cloze/test.csv"])
    assert rebuilt == ["cloze", "overlap-stories", "overlap-pairs", "evaluate"]
    more = [f"corpora.more.path={data}/books/the-ferry.txt"]
    assert build(store, "pairs", set=more) == ["segment-more", "pairs"]
    traced = pq.read_table(folder(store, "pairs", set=more) / "documents.parquet").to_pylist()
    assert {(row["source"], row["file"]) for row in traced} == {
        ("books", None),
        ("wikipedia", None),
        ("more", "the-ferry.txt"),
    }


@pytest.mark.slow
def test_results_that_are_known_to_be_wrong_are_made_again_and_put_on_no_card(command, tmp_path):
    store = copy_of("store-v1-with-fit", tmp_path)
    assert "no accuracy" in command("export", "bow", tmp_path / "bow", "--store", store, "--run=kept").err
    store = copy_of("store-v1", tmp_path / "other")
    found = outcomes(command("adopt", "evaluate", "--store", store, *TINY_OPTIONS))
    assert [stage for stage in found if found[stage].startswith("rebuilt")] == ["cloze", "evaluate"]


def test_old_text_that_holds_a_held_out_case_is_not_adopted(command, tmp_path, data):
    store = copy_of("store-v1", tmp_path)
    pair = max(pq.read_table(next(store.glob("pairs/*/train"))).to_pylist(), key=lambda row: row["position"])
    (tmp_path / "mine.jsonl").write_text(json.dumps({"story": pair["context"][:2], "endings": ["Yes.", "No."]}))
    mine = [f"sets.mine.path={tmp_path}/mine.jsonl", "sets.mine.hold_out=true"]
    build(store, "cloze", set=mine)
    found = outcomes(command("adopt", "pairs", "stories", "--data", data, "--store", store, *set_options(*mine)))
    assert found["stories"].startswith("adopted")
    assert "1 passage of its text contains held-out cases" in found["pairs"]


@pytest.mark.slow
def test_the_store_of_77f8d74_is_adopted_and_no_network_is_trained_again(command, tmp_path):
    store = copy_of("store-77f8d74", tmp_path)
    (run,) = read_runs(str(store))
    settings = [f"{key}={as_typed(value)}" for key, value in run.changed.items()]
    assert "corpora.books.weight=2.0" in settings
    found = outcomes(command("adopt", "--store", store, *set_options(*settings)))
    adopted = {stage for stage, outcome in found.items() if outcome.startswith("adopted")}
    assert adopted >= {"pairs", "bpe", "pretrain", "finetune", "vectors"}
    assert found["fit-bow"].startswith("rebuilt")
    assert pending(store, set=settings) == {}
    assert command("path", "finetune", "--store", store).out.strip() == artifact(store, "finetune", set=settings).url


@pytest.mark.slow
def test_the_store_of_149995e_is_adopted_with_a_users_network(command, tmp_path, monkeypatch):
    store = copy_of("store-149995e", tmp_path)
    monkeypatch.chdir(copy_of("project-149995e", tmp_path / "user"))
    Path("net.py").write_text(f'"""A docstring, which that release did not record."""\n{Path("net.py").read_text()}')
    found = outcomes(command("adopt", "--store", store, "--config", "settings.toml"))
    assert all(found[stage].startswith("adopted") for stage in ("pairs", "finetune", "finetune-net", "tune"))
    for stage in ("cloze", "fit-bow", "evaluate-reader"):
        assert found[stage].startswith("rebuilt"), (stage, found[stage])
