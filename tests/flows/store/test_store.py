"""Damage, concurrent runs and versions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from common.errors import InputError
from flows.engine.runner import Runner
from flows.store.runs import RunRecorder
from flows.store.store import Store
from tests.helpers import build, contents, folder, pending, plan

KEY = "0123456789ab"


@pytest.fixture
def trained(tmp_path, toy):
    build(tmp_path / "store", "finetune")
    return tmp_path / "store"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "was altered"),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "was altered"),
        (lambda path: shutil.copy(path, path.with_stem("copy")), "is not in the manifest"),
        (lambda path: path.with_name("manifest.json").write_text('{"format'), "unfinished"),
    ],
)
def test_a_damaged_output_is_noticed_and_rebuilt(trained, damage, reason):
    before = contents(trained, "finetune")
    damage(folder(trained, "stories") / "text.parquet")
    assert reason in pending(trained, "finetune")["stories"]
    assert build(trained, "finetune") == ["stories"]
    assert contents(trained, "finetune") == before


def test_a_failed_rerun_leaves_the_old_artifact(trained):
    with closing(Runner(plan(trained, "stories", force=["stories"]))) as runner, pytest.raises(ZeroDivisionError):
        runner.build(runner.plan.graph["stories"], lambda event: 1 / 0)
    assert pending(trained, "finetune") == {}


@pytest.mark.slow
def test_two_runs_at_once_share_the_work(tmp_path, toy):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: build(tmp_path / "store", "finetune"), range(2))
    assert sorted(first + second) == ["finetune", "stories"]


@pytest.mark.slow
def test_a_stage_that_another_run_finishes_just_before_the_claim_is_not_built_again(tmp_path, toy, monkeypatch):
    def claim_too_late(*arguments):
        monkeypatch.setattr(Store, "claim", claim)
        assert build(tmp_path, "stories") == ["stories"]
        return claim(*arguments)

    claim = Store.claim
    monkeypatch.setattr(Store, "claim", claim_too_late)
    assert build(tmp_path, "stories") == []
    assert len(list(tmp_path.glob("stories/*"))) == 1


def test_one_of_many_claims_wins_and_an_abandoned_folder_is_taken_up(tmp_path):
    store, runs = Store(str(tmp_path)), [RunRecorder(str(tmp_path), "") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda run: store.claim("bpe", KEY, run.name), runs))
    (won,) = filter(None, claims)
    runs.pop(claims.index(won)).end()
    assert store.claim("bpe", KEY, runs[0].name) == won


def test_a_newer_format_is_refused(trained):
    path = folder(trained, "stories") / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(InputError, match=r"manifest.json has format version 99.*Upgrade"):
        pending(trained, "finetune")


def test_a_manifest_says_how_its_artifact_was_made(built):
    manifest = json.loads((folder(built, "segment-books") / "manifest.json").read_text())
    assert manifest.keys() >= {
        "format_version",
        "settings",
        "inputs",
        "code",
        "libraries",
        "files",
        "counts",
        "timings",
    }
    assert manifest["runner"] == "DirectRunner"
    assert manifest["counts"]["kept"]["documents"] == len(manifest["data"]["books"]) == 3
    assert str(built) not in json.dumps(manifest)
