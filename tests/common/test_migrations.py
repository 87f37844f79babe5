"""What earlier releases stored must open. tests/fixtures holds a store of each format version; never remake one."""

import json
import shutil
from pkgutil import resolve_name

import pyarrow.parquet as pq
import pytest

from common import migrations
from common.errors import InputError
from common.tables import read_cases
from flows.api import export_system, load_system
from flows.graph.build import declared_outputs
from flows.store.gc import GarbageCollector
from flows.store.runs import read_runs
from flows.store.store import Store
from model.api import StoryModel
from model.evaluation.registry import SCORERS
from model.evaluation.system import System
from model.training.checkpoints import load_checkpoint
from tests.helpers import ROOT, build, pending

STAGES = ("segment-wikipedia", "segment-books", "cloze", "stories", "pairs", "bpe", "pretrain", "finetune", "evaluate")


@pytest.fixture
def old(tmp_path):
    return Store(str(shutil.copytree(ROOT / "tests/fixtures/store-v1", tmp_path / "store")))


def url(store, stage):
    return next(store.history(stage)).url


def test_every_artifact_is_whole_and_its_run_keeps_it(old):
    assert [old.integrity_error(artifact) for stage in STAGES for artifact in old.history(stage)] == [None] * len(
        STAGES
    )
    assert GarbageCollector(old, declared_outputs).find() == []
    assert "pairs.min_words: 4 -> 6" in pending(old.url, set=["pairs.min_words=6"])["pairs"]


def test_the_model_scores_as_it_did(old):
    cases = read_cases(url(old, "cloze"))["test"]
    filters = [("split", "=", "test"), ("rule", "=", "pmi")]
    stored = pq.read_table(f"{url(old, 'evaluate')}/predictions.parquet", filters=filters).to_pylist()
    scores = StoryModel(url(old, "finetune")).score_many([(case.context, case.endings) for case in cases])
    assert scores == [pytest.approx([row["score_1"], row["score_2"]], abs=1e-3) for row in stored]


@pytest.mark.slow
def test_its_artifacts_feed_new_stages(old, tmp_path):
    use = [f"{stage}={url(old, stage)}" for stage in ("pairs", "bpe", "stories")]
    assert build(tmp_path / "new", "finetune", use=use) == ["pretrain", "finetune"]


def test_its_checkpoint_opens(old):
    checkpoint = load_checkpoint(str(ROOT / "tests/fixtures/checkpoints-v1"))
    assert (checkpoint.step, checkpoint.state["positions"].keys()) == (6, {"books", "wikipedia"})
    StoryModel(url(old, "pretrain"))._scorer.system.network.load_state_dict(checkpoint.network)


def test_every_stored_class_name_leads_to_a_system():
    assert set(migrations._V1_SCORERS.values()) <= SCORERS.keys()
    assert all(issubclass(resolve_name(path), System) for path in SCORERS.values())


EXPORTS = [
    scores.parent / system
    for scores in sorted(ROOT.glob("tests/fixtures/exported-*/scores.json"))
    for system in json.loads(scores.read_text())["scores"]
]


@pytest.mark.parametrize("folder", EXPORTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_exported_system_scores_as_it_did(folder):
    stored = json.loads((folder.parent / "scores.json").read_text())
    scores = StoryModel(folder, trust_code=True).score(**stored["case"])
    assert scores == pytest.approx(stored["scores"][folder.name], rel=1e-2)


@pytest.mark.parametrize("system", ["hlstm", "bow", "net", "reader", "pretrained-lm-tuned"])
def test_a_system_in_the_store_of_149995e_loads_and_exports(tmp_path, monkeypatch, system):
    fixtures = ROOT / "tests/fixtures"
    store = shutil.copytree(fixtures / "store-149995e", tmp_path / "store")
    monkeypatch.chdir(shutil.copytree(fixtures / "project-149995e", tmp_path / "project"))
    stored = json.loads((fixtures / "exported-149995e/scores.json").read_text())
    expected = pytest.approx(stored["scores"][system], rel=1e-2)
    assert load_system(system, store=store, trust_code=True).score(**stored["case"]) == expected
    export_system(system, tmp_path / "exported", store=store)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    assert StoryModel("exported", trust_code=True).score(**stored["case"]) == expected


@pytest.mark.parametrize(
    ("fixture", "name", "systems"),
    [
        ("store-v1-with-fit", "kept", ["bow", "lexvec"]),
        ("store-77f8d74", "release", ["bow", "embedding", "uw-style", "chains-stories", "word-similarity", "first"]),
    ],
)
@pytest.mark.slow
def test_a_store_with_fitted_systems_and_a_named_run_opens(tmp_path, fixture, name, systems):
    store = Store(str(shutil.copytree(ROOT / "tests/fixtures" / fixture, tmp_path / "store")))
    (run,) = read_runs(store.url)
    assert (run.given_name, run.state, run.preset) == (name, "finished", "demo")
    assert {store.integrity_error(artifact) for stage in run.artifacts for artifact in store.history(stage)} == {None}
    cases = read_cases(url(store, "cloze"))["test"]
    for system in systems:
        stored = pq.read_table(
            f"{url(store, f'evaluate-{system}')}/predictions.parquet", filters=[("split", "=", "test")]
        )
        model = load_system(system, store=store.url, run=name)
        scores = model.score_many([(case.context, case.endings) for case in cases])
        assert scores == [pytest.approx(row, abs=1e-5) for row in stored["scores"].to_pylist()]


def test_a_fit_that_stored_only_its_cross_validation_is_explained(tmp_path):
    shutil.copy(next(ROOT.glob("tests/fixtures/store-77f8d74/fit-bow/*/cross-validation.json")), tmp_path)
    with pytest.raises(InputError, match="subclass of Learner"):
        StoryModel(tmp_path)


@pytest.mark.usefixtures("in_process")
def test_documents_from_segments_with_no_file_numbers_have_no_file(old, tmp_path):
    use = [f"{stage}={url(old, stage)}" for stage in ("segment-wikipedia", "segment-books")]
    build(tmp_path / "new", "pairs", use=use)
    documents = pq.read_table(f"{url(Store(str(tmp_path / 'new')), 'pairs')}/documents.parquet")
    assert set(documents["file"].to_pylist()) == {None}


def test_explanations_of_tokens_become_explanations_of_words():
    pieces = [["▁k", 1.0, 0.1, 0.2], ["im", 2.0, 0.2, 0.4], ["▁won", 1.0, -1.0, 1.0], ["</s>", 1.0, 0.5, 1.0]]
    whole_words = [["kim", 1.5, 0.3, 0.3], ["won", 1.0, -1.0, 1.0], ["</s>", 1.0, 0.5, 1.0]]
    current = [*whole_words[:2], ["(end)", 1.0, 0.5, 1.0]]
    details = migrations.upgrade_details({"explained_sets": {"test": [[pieces, whole_words, current]]}}, "test")
    assert details["explained_sets"] == {"test": [[current] * 3]}


def test_the_first_releases_explanations_are_read():
    (path,) = ROOT.glob("tests/fixtures/store-v1/evaluate/*/details.json")
    rows = migrations.upgrade_details(json.loads(path.read_text()), "test")["explained_sets"]["test"][0][0]
    assert " ".join(row[0] for row in rows) == "kim was glad she had come. (end)"
