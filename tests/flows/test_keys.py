"""What reruns a stage, and what does not."""

import ast
import gc
import os
import shutil

import pytest

from common.errors import InputError
from flows import plan as planning
from flows.cache import code, digests
from flows.cache.store import Store
from tests.helpers import ROOT, build, contents, folder, pending

AFTER_PAIRS = ["pairs", "bpe", "pretrain", "finetune", "evaluate", "report"]


def test_a_second_run_and_a_moved_store_do_no_work(store):
    assert build(store) == []


def test_moved_touched_and_renamed_files_change_nothing(built, data):
    (data / "books/the-ferry.txt").rename(data / "books/zzz.txt")
    os.utime(data / "cloze/test.csv", (1, 1))
    assert pending(built, data=data) == {}


def test_how_and_where_work_runs_changes_nothing(built):
    assert (
        pending(built, runner="DaskRunner", set=["beam.workers=7", "compute.device=cpu", "pretrain.checkpoint_steps=2"])
        == {}
    )


def test_a_changed_setting_is_named(built):
    reasons = pending(built, set=["pairs.min_words=6"])
    assert list(reasons) == AFTER_PAIRS
    assert (reasons["pairs"], reasons["evaluate"]) == ("pairs.min_words: 4 -> 6", "waits for finetune")


def test_a_changed_file_is_named_though_its_size_and_time_are_kept(store, data):
    book = data / "books/the-ferry.txt"
    assert pending(store, data=data) == {}
    before = book.stat()
    book.write_text(book.read_text().replace("Nora", "Dora"))
    os.utime(book, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pending(store, data=data)["segment-books"] == "the-ferry.txt changed"


def test_unchanged_files_are_not_hashed_again(store, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    pending(store)
    monkeypatch.setattr(digests, "_blocks", lambda url, size: pytest.fail(f"hashed {url}"))
    assert pending(store) == {}


def test_the_same_bytes_leave_later_stages_cached(store):
    first = folder(store, "stories")
    assert build(store, force=["stories", "pretrain"]) == ["stories", "pretrain"]
    assert folder(store, "stories").name == first.name.replace("-1", "-2")
    assert (first / "manifest.json").exists()


def test_flipped_labels_rerun_only_the_scoring_and_change_no_choice(store, data):
    path = data / "cloze/test.csv"
    path.write_text(path.read_text().replace(",1\n", ",x\n").replace(",2\n", ",1\n").replace(",x\n", ",2\n"))
    assert build(store, "evaluate", data=data) == ["cloze", "evaluate"]
    before, after = folder(store, "evaluate"), folder(store, "evaluate", data=data)
    assert (before / "predictions.parquet").read_bytes() == (after / "predictions.parquet").read_bytes()


@pytest.fixture
def edit(tmp_path, monkeypatch):
    for package in code.PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / "code" / package)
    monkeypatch.setattr(code, "ROOT", tmp_path / "code")

    def edit(name, old, new):
        path = tmp_path / "code" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return edit


def test_comments_docstrings_layout_and_unrelated_code_change_nothing(built, edit):
    edit("model/networks/layers.py", "# A forget gate", "\n\n    # Any forget gate")
    edit("model/networks/layers.py", "is variational", "is locked")
    edit("model/networks/dssm.py", "SHARPNESS = 10", "SHARPNESS = 5")
    edit("flows/cli.py", "4200", "4300")
    assert pending(built) == {}


def test_messages_help_texts_and_monitoring_change_nothing(built, edit):
    edit("model/training/loop.py", "Lower the learning rate", "Try a lower learning rate")
    edit(
        "model/training/loop.py",
        "resuming from the checkpoint of step {self.step}",
        "back at {self.step}, {self.pairs}",
    )
    edit("model/training/loop.py", "is kept in {self.folder}", "is safe")
    edit(
        "model/training/loop.py",
        "    def run(self) -> Counts:\n",
        "    def run(self) -> Counts:\n        note('hello')\n",
    )
    edit("model/training/memory.py", "Free the device", "Clear the device")
    edit("model/training/monitor.py", "loss {:.3f}", "the loss is {:.1f}")
    edit("model/settings.py", "Optimizer steps, warm-up included.", "Steps.")
    edit("model/settings.py", 'setting(20, "Steps between points', 'setting(5, "Steps between points')
    edit("model/bpe.py", "or give more text", "or find more text")
    edit("common/events.py", "self._reported >= 1", "self._reported >= 2")
    edit("pipelines/stories/columns.py", "Complete that row", "Mend that row")
    assert pending(built) == {}


@pytest.mark.parametrize(
    ("file", "old", "new", "stage"),
    [
        ("model/training/loop.py", "if not math.isfinite(loss) or", "if loss > 9 or", "pretrain"),
        ("model/training/objective.py", 'scheme == "mean"', 'scheme == "sum"', "pretrain"),
        ("model/settings.py", 'setting(128, "The most pieces', 'setting(64, "The most pieces', "bpe"),
        ("pipelines/books/matter.py", "front or back matter", "matter", "segment-books"),
    ],
)
def test_conditions_defaults_and_text_that_is_data_do_count(built, edit, file, old, new, stage):
    edit(file, old, new)
    assert stage in pending(built)


def test_imported_code_reruns_and_the_old_result_is_offered(built, edit):
    old = folder(built, "pretrain")
    edit("model/networks/layers.py", "hidden], 1.0)", "hidden], 2.0)")
    reasons = pending(built)
    assert list(reasons) == AFTER_PAIRS[2:]
    assert "model/networks/layers.py" in reasons["pretrain"]
    assert reasons["pretrain"].endswith(f"--use pretrain={old}")


def test_the_book_cleaner_is_not_wikipedias_code_and_the_template_is_the_reports(built, edit):
    edit("flows/report/templates/page.html", "<h1>", "<h1>A ")
    assert list(pending(built)) == ["report"]
    edit("pipelines/books/matter.py", "= 120", "= 99")
    assert list(pending(built)) == ["segment-books", *AFTER_PAIRS]


@pytest.mark.parametrize(("change", "reruns"), [(lambda v: f"{v}.99", False), (lambda v: "1.99.0", True)])
def test_only_a_major_or_minor_library_version_reruns(built, monkeypatch, change, reruns):
    version = planning.library_version
    monkeypatch.setattr(
        planning, "library_version", lambda name: change(version(name)) if name == "torch" else version(name)
    )
    assert ("-> 1.99" in pending(built).get("pretrain", "")) == reruns


def test_only_refuses_to_build_upstream(store):
    with pytest.raises(InputError, match=r"--only forbids building pairs.*min_words: 4 -> 5"):
        build(store, "bpe", only=True, set=["pairs.min_words=5"])
    assert build(store, "bpe", only=True, force=["bpe"]) == ["bpe"]


def test_use_needs_no_raw_corpus_and_takes_a_bare_model_folder(built, data, tmp_path):
    shutil.rmtree(data / "books")
    shutil.rmtree(data / "wikipedia")
    model = shutil.copytree(
        folder(built, "pretrain"), tmp_path / "published", ignore=shutil.ignore_patterns("manifest*", "logs")
    )
    options = {"data": data, "use": [f"pretrain={model}"]}
    assert build(tmp_path / "laptop", **options) == [
        "cloze",
        "stories",
        "finetune",
        "evaluate",
        "fit-bow",
        "evaluate-bow",
        "report",
    ]
    weights = [
        trained / "model.safetensors"
        for trained in (folder(built, "finetune"), folder(tmp_path / "laptop", "finetune", **options))
    ]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_use_refuses_the_wrong_kind_damage_and_another_tokenizer(store):
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        pending(store, use=[f"pretrain={folder(store, 'bpe')}"])
    build(store, "bpe", set=["bpe.vocab_size=410"])
    other, model = folder(store, "bpe", set=["bpe.vocab_size=410"]), folder(store, "pretrain")
    with pytest.raises(InputError, match="different tokenizers"):
        pending(store, use=[f"bpe={other}", f"pretrain={model}"])
    shutil.copy(other / "tokenizer.model", model)
    with pytest.raises(InputError, match=r"tokenizer\.model was altered"):
        pending(store, use=[f"pretrain={model}"])


def test_wikipedia_alone_is_enough(store, data):
    shutil.rmtree(data / "books")
    assert build(store, "pretrain", data=data) == ["pairs", "bpe", "pretrain"]


def test_a_stage_that_another_run_finishes_just_before_the_claim_is_not_built_again(tmp_path, monkeypatch):
    def claim_too_late(*arguments):
        monkeypatch.undo()
        assert build(tmp_path, "cloze") == ["cloze"]
        return Store.claim(*arguments)

    monkeypatch.setattr(Store, "claim", claim_too_late)
    assert build(tmp_path, "cloze") == []
    assert len(list(tmp_path.glob("cloze/*"))) == 1


def test_a_model_that_is_trained_further_needs_nothing_that_made_it(store):
    further = [f"finetune.continue_from={folder(store, 'finetune')}", "finetune.steps=9"]
    events = []
    assert build(store, "finetune", set=further, events=events) == ["finetune"]
    assert {"event": "note", "message": "resuming from the checkpoint of step 6"} in events
    assert list(contents(store, "finetune", set=further)) == ["cloze", "stories", "finetune"]
    assert list(pending(store, "finetune", set=further[1:])) == ["finetune"]


def test_code_is_read_while_something_else_parses():
    """As Prefect's threads may, whenever a collection lets them run."""

    def parse(*_):
        ast.parse("1")

    source = "".join(f"name_{number} = [{number}]\n" for number in range(2000)).encode()
    gc.callbacks.append(parse)
    try:
        assert code._read(source, ours=True) == code._read(source + b"# A comment.\n", ours=True)
    finally:
        gc.callbacks.remove(parse)
    assert gc.isenabled()
