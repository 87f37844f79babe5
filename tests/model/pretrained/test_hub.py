"""Models from the hub, in a cache that the tests fill themselves. The hub itself is out of reach."""

import shutil

import pytest

from common.errors import InputError
from flows.api import compare, export_system, load_system
from flows.config.data_folder import SAMPLE
from model.pretrained.hub import PINNED
from model.pretrained.settings import NliSettings
from tests.helpers import build, folder, pending, plan, replace_in, set_options
from tests.model.tiny_nli import save_tiny_nli

pytestmark = pytest.mark.usefixtures("module_in_process")

DEFAULT = NliSettings().model
FIRST, SECOND = "a" * 40, "b" * 40


@pytest.fixture
def download(tiny_nli, tmp_path, monkeypatch):
    """As another tool would: the commit becomes the cache's main branch."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def download(name, commit):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(tiny_nli, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    return download


def test_a_built_in_model_stays_at_its_commit(store, download, tmp_path):
    download(DEFAULT, PINNED[DEFAULT])
    build(store, "evaluate-entailment")
    download(DEFAULT, SECOND)
    assert pending(store, "evaluate-entailment") == {}
    export_system("entailment", tmp_path / "model", store=store)
    assert f"| {DEFAULT} | {PINNED[DEFAULT]} | cc0-1.0 |" in (tmp_path / "model/README.md").read_text()
    assert not load_system("entailment").contaminated


def test_a_model_that_has_met_the_benchmark_is_labelled_and_a_run_keeps_its_own(store, download, command, tmp_path):
    anli = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    download(anli, PINNED[anli])
    chosen = [f"nli.model={anli}", "report.systems=entailment"]
    printed = command("run", "--untracked", "--store", store, "--name=old", *set_options(*chosen)).out
    assert "entailment (trained on text of this benchmark)" in printed
    assert "trained on text of this benchmark" in (folder(store, "report", set=chosen) / "report.html").read_text()
    # As a release with that default would have recorded the run.
    replace_in(max(store.glob("runs/*.json")), f'"nli.model": "{anli}"', '"pairs.seed": 0')
    export_system("entailment", tmp_path / "model", store=store, run="old")
    assert f"| {anli} | {PINNED[anli]} | cc0-1.0; trained on ANLI" in (tmp_path / "model/README.md").read_text()
    (system,) = compare(f"{SAMPLE}/cloze/test.csv", [tmp_path / "model"])["systems"]
    assert (system["contaminated"], system["rule"]) == (True, "consistency")


def test_a_model_that_changed_since_its_evaluation_is_not_exported_with_those_figures(store, tiny_nli, tmp_path):
    model = shutil.copytree(tiny_nli, tmp_path / "nli")
    build(store, "evaluate-entailment", set=[f"nli.model={model}"])
    save_tiny_nli(model, num_hidden_layers=2)
    with pytest.raises(InputError, match="The model nli has changed"):
        export_system("entailment", tmp_path / "model", store=store)


def test_another_models_commit_is_in_the_key(store, download):
    branch, pinned = ["nli.model=owner/nli"], [f"nli.model=owner/nli@{FIRST}"]
    download("owner/nli", FIRST)
    for chosen in (branch, pinned):
        assert build(store, "evaluate-entailment", set=chosen) == ["evaluate-entailment"]
    download("owner/nli", SECOND)
    assert pending(store, "evaluate-entailment", set=pinned) == {}
    assert list(pending(store, "evaluate-entailment", set=branch)) == ["evaluate-entailment"]


def test_with_no_network_the_message_says_what_to_fetch(store):
    what_to_fetch = f"hf download {DEFAULT} --revision {PINNED[DEFAULT]} --local-dir FOLDER"
    with pytest.raises(InputError, match=what_to_fetch):
        load_system("entailment")
    with pytest.raises(InputError, match=what_to_fetch):
        build(store, "evaluate-entailment", events=(events := []))
    assert events == []


def test_with_no_network_a_study_leaves_out_the_built_in_models(built, tiny_lm):
    rows = plan(built, "study", set=[f"lm.model={tiny_lm}"]).graph["study"].settings
    left_out = {name.removeprefix("systems."): row["left_out"] for name, row in rows.items() if "left_out" in row}
    assert list(left_out) == ["sentence-lm", "entailment", "entailment-large", "entailment-tuned", "srinivasan"]
    assert all("hf download" in reason for reason in left_out.values())
