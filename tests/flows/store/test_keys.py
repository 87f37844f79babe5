"""What reruns a stage, and what does not."""

import ast
import gc
import os
import shutil

import pytest

from common.errors import InputError
from flows.engine import plan as planning
from flows.store import code_digests, digests
from tests.helpers import build, contents, folder, pending, plan, replace_in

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


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("toy.py", "# A comment.", "# Another.\n"),
        ("toy.py", "Copies the text.", "Copies."),
        ("toy_unused.py", "1", "2"),
    ],
)
def test_comments_docstrings_and_unrelated_code_change_nothing(tmp_path, toy, file, old, new):
    build(tmp_path, "finetune")
    replace_in(toy / file, old, new)
    assert pending(tmp_path, "finetune") == {}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("toy.py", "< 1", "< 2"),
        ("toy.py", "setting(1,", "setting(2,"),
        ("toy.py", "How often the text is repeated.", "Repeats."),
        ("toy.py", "There is no text.", "It is empty."),
        ("toy_text.py", '"."', '"!"'),
    ],
)
def test_any_other_edit_counts_and_the_old_result_is_offered(tmp_path, toy, file, old, new):
    build(tmp_path, "finetune")
    stories, model = folder(tmp_path, "stories"), folder(tmp_path, "finetune")
    replace_in(toy / file, old, new)
    assert f"code changed: model/{file}" in pending(tmp_path, "stories")["stories"]
    assert pending(tmp_path, "finetune", use=[f"stories={stories}"])["finetune"].endswith(f"--use finetune={model}")


def test_a_stages_key_has_its_own_code_and_no_other_stages(tmp_path):
    planned = plan(tmp_path)
    code = {stage.name: planned.recipe(stage, {}).code.keys() for stage in planned.stages}

    def stages_with(prefix):
        return [name for name, files in code.items() if any(file.startswith(prefix) for file in files)]

    assert stages_with("flows/report/templates/page.html") == ["report"]
    assert stages_with("pipelines/wikipedia/") == ["segment-wikipedia"]
    assert stages_with("model/networks/hierarchical.py") == ["pretrain", "finetune", "evaluate"]
    assert stages_with("model/networks/dssm.py") == stages_with("flows/cli/") == []


@pytest.mark.parametrize(("change", "reruns"), [(lambda v: f"{v}.99", False), (lambda v: "1.99.0", True)])
def test_only_a_major_or_minor_library_version_reruns(built, monkeypatch, change, reruns):
    version = planning.library_version
    monkeypatch.setattr(
        planning, "library_version", lambda name: change(version(name)) if name == "torch" else version(name)
    )
    assert ("-> 1.99" in pending(built).get("pretrain", "")) == reruns


def test_only_refuses_to_build_upstream(store):
    with pytest.raises(InputError, match=r"--only does not allow building pairs.*min_words: 4 -> 5"):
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
        assert code_digests._read(source, ours=True) == code_digests._read(source + b"# A comment.\n", ours=True)
    finally:
        gc.callbacks.remove(parse)
    assert gc.isenabled()
