"""`gc` removes what is superseded or abandoned, and nothing else."""

import json
import shutil
from fnmatch import fnmatchcase

import pytest

from common.errors import InputError, StageError
from flows.graph.build import declared_outputs
from flows.store.gc import GarbageCollector
from flows.store.runs import RunRecorder
from flows.store.store import Store
from tests.helpers import build, folder, pending, replace_in
from tests.in_process import stages_in_process, stopping_after
from tests.toy import OUTPUTS

KEY = "0123456789ab"


@pytest.fixture
def quick(tmp_path, data, toy):
    """Trains in a new store, and gives the model's folder."""

    def quick(*settings, store=tmp_path / "quick", **options):
        build(store, "finetune", data=data, set=settings, **options)
        return folder(store, "finetune", data=data, set=settings, use=options.get("use", ()))

    return quick


@pytest.fixture
def gc(command, tmp_path):
    """The reason for each folder that it removes."""

    def gc(*options, store=tmp_path / "quick"):
        lines = command("gc", "--yes", "--store", store, *options).out.splitlines()
        return {line.split()[-1]: line for line in lines}

    return gc


def is_whole(model):
    return Store(str(model.parents[1])).find(model.parent.name, model.name[:12]) is not None and all(
        (model / name).exists() for name in ("manifest.json", "model.bin", "best/model.bin", "logs/curves.json")
    )


def test_it_lists_first_with_a_reason_and_then_removes_all_of_it(quick, gc, command, data):
    old = quick()
    replace_in(data / "rocstories/stories.csv", " the ", " a ")
    new = quick()
    listed = command("gc", "--store", old.parents[1]).out
    assert "superseded: the later run" in listed
    assert is_whole(old)
    assert str(old) in gc()
    assert (old.exists(), is_whole(new), gc()) == (False, True, {})


def test_a_run_on_only_the_first_file_supersedes_nothing(quick, gc, data):
    more = shutil.copy(data / "rocstories/stories.csv", data / "rocstories/z.csv")
    replace_in(more, " the ", " a ")
    full = quick()
    assert quick(f"data.rocstories={data}/rocstories/stories.csv") != full
    more.unlink()
    quick()
    assert gc() == {}


def test_an_interrupted_rebuild_replaces_nothing_until_a_later_run_finishes(quick, gc):
    old = quick()
    with stages_in_process(stopping_after("train")), pytest.raises(KeyboardInterrupt):
        quick(force=["finetune"])
    assert gc() == {}
    quick()
    ((abandoned, line),) = gc().items()
    assert (abandoned, "abandoned" in line, is_whole(old)) == (f"{str(old)[:-1]}2", True, True)
    assert list(old.parent.iterdir()) == [old]


def test_a_damaged_successor_supersedes_nothing(quick, gc):
    quick()
    (quick(force=["finetune"]) / "model.bin").unlink()
    assert gc() == {}


@pytest.mark.parametrize("how", ["itself", "its best weights", "a link", "trained further"])
def test_a_model_that_another_run_borrows_stays(quick, gc, tmp_path, how):
    old = quick()
    (tmp_path / "link").symlink_to(old)
    if how == "trained further":
        quick(f"finetune.continue_from={old}", "finetune.steps=3")
    else:
        external = {"itself": old, "its best weights": old / "best", "a link": tmp_path / "link"}[how]
        quick(use=[f"stories={external}"])
    quick(force=["finetune"])
    assert gc() == {}


def test_what_was_copied_in_or_put_back_stays(quick, gc, tmp_path):
    first, foreign = quick(), quick("finetune.steps=3", store=tmp_path / "other")
    copy = shutil.copytree(foreign, first.parent / foreign.name)
    assert quick("finetune.steps=3") == copy
    quick("finetune.steps=3", force=["finetune"])
    backup = shutil.copytree(first, tmp_path / "backup")
    quick(force=["finetune"])
    assert list(gc()) == [str(first)]
    shutil.copytree(backup, first)
    gc("--keep=0")
    assert sorted(first.parent.iterdir()) == sorted([first, copy])


def test_a_users_files_stay_wherever_they_lie(quick, gc):
    old = quick()
    with stages_in_process(stopping_after("train")), pytest.raises(KeyboardInterrupt):
        quick("finetune.steps=3")
    (unfinished,) = set(old.parent.iterdir()) - {old}
    names = ["notes.txt", "mine.parquet", "logs/plot.png", "best/why.md", "work/checkpoints/mine.bin"]
    mine = [old.parents[1] / "photos/cat.jpg", old.parent / f"{KEY}-1/model.bin"]
    mine += [attempt / name for attempt in (old, unfinished) for name in names]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    assert "leaving your best/why.md" in gc("--keep=0")[str(old)]
    left = {path for path in old.parents[1].glob("*/**/*") if path.is_file()}
    assert {path for path in left if not {"runs", "removed"} & set(path.parts)} == set(mine)
    assert sorted(path.name for path in quick().iterdir() if path.is_file()) == ["manifest.json", "model.bin"]


def test_a_named_run_stays_until_it_is_forgotten(quick, gc):
    named = quick(name="paper")
    quick(force=["finetune"])
    assert str(named) not in gc() | gc("--keep=0")
    with pytest.raises(InputError, match="Did you mean paper"):
        gc("--forget=papre")
    assert "--forget" in gc("--forget=paper")[str(named)]


def test_a_run_that_failed_does_not_count_among_those_to_keep(quick, gc):
    quick()
    with stages_in_process(lambda job: 1 / 0), pytest.raises(StageError):
        quick("finetune.steps=3")
    assert gc("--keep=1") == {}


def test_a_link_that_points_at_another_model_makes_another_command(quick, gc, tmp_path):
    link = tmp_path / "current"
    for model in (quick(), quick("finetune.seed=1")):
        link.unlink(missing_ok=True)
        link.symlink_to(model)
        quick(use=[f"stories={link}"])
    assert gc() == {}


def test_with_a_damaged_record_nothing_is_known(quick, gc):
    (record,) = (quick().parents[1] / "runs").iterdir()
    record.write_text("{")
    with pytest.raises(InputError, match=f"{record.name} is damaged"):
        gc()


def test_the_real_stages_declare_every_file_that_they_write(store, gc):
    for manifest in store.glob("*/*/manifest.json"):
        listed, declared = json.loads(manifest.read_text())["files"], declared_outputs(manifest.parts[-3])
        assert [name for name in listed if not any(fnmatchcase(name, pattern) for pattern in declared)] == []
    gc("--keep=0", store=store)
    assert [path for path in store.glob("*/*/*") if "removed" not in path.parts] == []
    assert len(pending(store)) == 12


def test_it_keeps_a_running_jobs_work_and_what_it_reads(quick):
    store = Store(str(quick().parents[1]))
    collector = GarbageCollector(store, OUTPUTS.get, keep=0)
    garbage = next(found for found in collector.find() if found.stage == "stories")
    run = RunRecorder(store.url, "another command")
    run.use({"stories": garbage.folder})
    working = store.claim("finetune", KEY, run.name)
    assert not collector.remove(garbage)
    assert {garbage.folder, working}.isdisjoint(found.folder for found in collector.find())
    run.end()
    assert working in [found.folder for found in collector.find()]
