"""`storycloze fetch starter`, against a stand-in hub."""

import hashlib
import json
import random
import subprocess
from pathlib import Path

import pytest

from common.errors import InputError, StageError
from flows.commands.fetch.hub_datasets import HubFile, Unavailable
from flows.commands.fetch.starter_sources import STARTER, choose_files
from tests.dataset_hub import COMMIT, dataset_hub
from tests.helpers import plan, storycloze, wait_for
from tests.servers import started

SOURCES = {source.folder: source for source in STARTER}
WIKIPEDIA = "20231101.simple/train-00000-of-00001.parquet"
FETCHED = [
    "books/data-test-00000-of-00001-29a5.parquet",
    "cloze/test.parquet",
    "cloze/validation.parquet",
    "rocstories/ROCStories__spring2016.csv",
    "rocstories/ROCStories_winter2017.csv",
    "wikipedia/20231101.simple-train-00000-of-00001.parquet",
]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with dataset_hub(monkeypatch) as server:
        yield server


def fetched():
    return sorted(str(path.relative_to("data")) for path in Path("data").glob("[!.]*/[!.]*"))


def test_it_fills_the_four_folders_and_states_terms_and_sources(hub, command):
    printed = command("fetch", "starter").out
    assert fetched() == FETCHED
    assert (printed.count("Terms: "), printed.count("a third party's copy")) == (4, 3)
    assert "https://cs.rochester.edu/nlp/rocstories/" in printed
    assert printed.splitlines()[-1] == "Next: storycloze run --data data"
    origin = json.loads(Path("data/cloze/.sources.json").read_text())["files"]["test.parquet"]
    assert origin["url"] == f"{hub.url}/datasets/MoE-UNC/story_cloze/resolve/{COMMIT}/data/test-00000-of-00001.parquet"
    assert origin["sha256"] == hashlib.sha256(Path("data/cloze/test.parquet").read_bytes()).hexdigest()

    hub.requests.clear()
    assert command("fetch", "starter").out.count("Already fetched") == 4
    assert not hub.requests
    Path("data/cloze/test.parquet").unlink()
    command("fetch", "starter")
    assert fetched() == FETCHED


def test_the_record_is_no_data_and_changes_only_the_key_of_the_report(hub, command):
    def keys():
        planned = plan("store", data="data")
        assert not any(planned.sources.skipped_files.values())
        return {stage.name: planned.recipe(stage, {}).key for stage in planned.stages}

    command("fetch", "starter")
    with_record = keys()
    for record in Path("data").glob("*/.sources.json"):
        record.write_text('{"format_version": 1, "files": {"damaged": 3')
    assert [stage for stage, key in keys().items() if key != with_record[stage]] == ["report"]


def test_the_other_sources_arrive_if_one_has_gone(hub, command):
    del hub.repositories["MoE-UNC/story_cloze"]
    hub.gated.add("wza/roc_stories")
    hub.damaged[WIKIPEDIA] = bytes(len(hub.repositories["wikimedia/wikipedia"][WIKIPEDIA]))
    with pytest.raises(StageError, match="2 of 4 sources") as raised:
        command("fetch", "starter")
    _, cloze, wikipedia, last = str(raised.value).splitlines()
    assert all(
        words in cloze for words in ("MoE-UNC/story_cloze: the repository was", "cs.rochester.edu", "data/cloze")
    )
    assert all(words in wikipedia for words in ("checksum", "again", "fetch wikipedia"))
    assert last.endswith("storycloze run --data data")
    assert fetched() == [FETCHED[0], "rocstories/test.txt", "rocstories/train.txt"]
    # An empty folder would stop a run that can do without it.
    assert sorted(path.name for path in Path("data").glob("[!.]*")) == ["books", "rocstories"]


def test_a_folder_with_files_of_the_user_is_left_as_it_is(hub, command):
    own = {"books/shelf/mine.txt": "My book.", "cloze/test.parquet": "My set."}
    for name, text in own.items():
        Path("data", name).parent.mkdir(parents=True)
        Path("data", name).write_text(text)
    command("fetch", "starter")
    own[FETCHED[3]] = "Edited."
    Path("data", FETCHED[3]).write_text("Edited.")
    printed = command("fetch", "starter").out
    assert printed.count("not starter data") == 3
    assert "shelf/mine.txt" in printed
    assert fetched() == ["books/shelf", "cloze/test.parquet", *FETCHED[3:]]
    assert {name: Path("data", name).read_text() for name in own} == own


@pytest.mark.slow
def test_a_killed_download_resumes_within_its_file_and_sends_no_telemetry(hub, monkeypatch):
    monkeypatch.delenv("DO_NOT_TRACK")
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    # The client writes 10 MiB at a time.
    content = hub.repositories["wikimedia/wikipedia"][WIKIPEDIA] = random.Random(0).randbytes(12 * 2**20)
    hub.stall_at = 11 * 2**20
    with started("fetch", "starter", stdout=subprocess.DEVNULL):
        wait_for(
            lambda: "books" in str(fetched()) and any(map(is_under_way, Path("data").glob(".storycloze-downloads/*"))),
            60,
        )
    assert fetched() == FETCHED[:-1]
    hub.stall_at = None
    storycloze("fetch", "starter")
    assert Path("data", FETCHED[-1]).read_bytes() == content
    assert int(hub.requests[-1][1]["Range"][6:-1]) > 9 * 2**20
    assert not Path("data/.storycloze-downloads").exists()
    assert all("/datasets/" in path and "torch" not in headers["User-Agent"] for path, headers in hub.requests)


def is_under_way(partial):
    return partial.stat().st_size > 9 * 2**20


def choose(folder, sizes):
    listed = [HubFile(path, size, "", "", is_large=False) for path, size in sorted(sizes.items())]
    return {name: file.path for name, file in choose_files(SOURCES[folder], listed).items()}


@pytest.mark.parametrize(
    ("validation", "test", "others"),
    [
        ("validation.jsonl", "test.jsonl", ["train.jsonl", "README.md", "story_cloze.py", "dataset_infos.json"]),
        ("default/validation/0000.parquet", "default/test/0000.parquet", ["val.csv", "test.csv"]),
        ("2016/val.parquet", "2016/test.parquet", ["0/2018/val.parquet"]),
        ("story_cloze_test/dev.json.gz", "story_cloze_test/z-test.json.gz", ["story_cloze_test/train.json.gz"]),
        (
            "cloze_test_val__spring2016 - cloze_test_ALL_val.csv",
            "cloze_test_test__spring2016 - cloze_test_ALL_test.csv",
            ["cloze_test_val__2018.csv"],
        ),
    ],
)
def test_the_layouts_of_cloze_sets(validation, test, others):
    chosen = choose("cloze", dict.fromkeys([validation, test, *others], 500_000))
    suffix = "".join(Path(test).suffixes)
    assert chosen == {f"validation{suffix}": validation, f"test{suffix}": test}


@pytest.mark.parametrize(
    ("megabytes", "chosen"),
    [
        ({"data/a.parquet": 25, "a.jsonl": 40, "a.csv": 40}, ["data-a.parquet"]),
        ({"metadata.csv": 0.01, "test/1.txt": 1, "test/2.txt": 1, "LICENSE.txt": 0.01}, ["test-1.txt", "test-2.txt"]),
        ({f"{number}.parquet": 30 for number in range(5)}, ["0.parquet", "1.parquet"]),
        ({"all.parquet": 100, "0.jsonl.zst": 50, "1.jsonl.zst": 50}, ["0.jsonl.zst"]),
    ],
)
def test_a_corpus_is_taken_in_one_format_and_within_its_budget(megabytes, chosen):
    assert list(choose("books", {path: int(size * 1e6) for path, size in megabytes.items()})) == chosen


@pytest.mark.parametrize(
    ("folder", "sizes", "message"),
    [
        ("books", {"README.md": 9, "pg19.py": 9}, "no data files"),
        ("books", {"all.parquet": 10**10}, "larger than 80"),
        ("wikipedia", {"20231101.en/a.parquet": 9}, "no data files in 20231101.simple"),
        ("cloze", {"val.csv": 9, "test-00000-of-00002.csv": 9, "test-00001-of-00002.csv": 9}, "complete test set"),
    ],
)
def test_a_repository_with_nothing_to_take(folder, sizes, message):
    with pytest.raises(Unavailable, match=message):
        choose(folder, sizes)


@pytest.mark.parametrize("stage", ["report", "cloze", "stories"])
def test_a_missing_or_empty_data_folder_is_named_with_its_cure(stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"--data mine: that folder does not exist.*fetch starter --data mine`"):
        plan("store", stage, data="mine")
    Path("mine/.storycloze-downloads").mkdir(parents=True)
    with pytest.raises(InputError, match=r"--data mine: that folder is empty.*fetch starter --data mine`"):
        plan("store", stage, data="mine")
    for folder in SOURCES:
        Path("mine", folder).mkdir()
    with pytest.raises(InputError, match=r"is empty.*fetch starter --data mine`"):
        plan("store", stage, data="mine")
