import json
import shutil

import pytest

from common.errors import InputError
from pipelines.examples import EXAMPLES_PER_REASON
from tests.helpers import ROOT, artifact, build, dump, folder, page, set_options
from tests.pipelines.helpers import zipped

pytestmark = pytest.mark.slow

BOOK = """The Project Gutenberg eBook of Fog.

Title: Fog, and
       Other Weather

*** START OF THIS PROJECT GUTENBERG EBOOK FOG ***

CHAPTER I.

The fog came down early that night. Nobody in the town went out. It rang \x1b[31m on. Oh no.
See www.example.org for more.
"""
PAGES = [
    page("#REDIRECT [[Mill]]", "Mills"),
    page("The mill is by the river. It weighs {{IPAc-en|a}} in all.\n== History ==\nIt was built in stone.", "Mill"),
    *(page(f"The tower number {n} is tall.\n* item {n}", f"Tower {n}") for n in range(3 * EXAMPLES_PER_REASON)),
]


@pytest.fixture
def corpus(data):
    for name in ("books", "wikipedia"):
        shutil.rmtree(data / name)
        (data / name).mkdir()
    (data / "books/shelf.zip").write_bytes(zipped(**{"fog.txt": BOOK, "README.md": "About these books."}))
    (data / "wikipedia/dump.xml").write_bytes(dump(*PAGES))
    return data


@pytest.fixture
def inspect(command, corpus, tmp_path):
    build(tmp_path / "store", "pairs", "stories", data=corpus, set=["pairs.heldout=0"])
    return lambda *arguments: command("inspect", *arguments, "--store", tmp_path / "store")


def records(output):
    return json.loads(output.out)


def test_random_records_have_their_file_and_document(inspect):
    pairs = records(inspect("pairs", "-n", 1000, "--json"))
    assert {
        "source": "books",
        "context": ["The fog came down early that night."],
        "target": "Nobody in the town went out.",
        "file": "shelf.zip:fog.txt",
        "document": "Fog, and Other Weather",
    } in pairs
    assert len({pair["target"] for pair in pairs}) == len(pairs)
    sentences = records(inspect("segment-wikipedia", "-n", 1000, "--json"))
    assert {
        "source": "wikipedia",
        "text": "It was built in stone.",
        "file": "dump.xml",
        "document": "Mill",
    } in sentences
    assert {pair["file"] for pair in records(inspect("stories", "--json"))} == {"stories.csv"}

    first, again, other = (inspect("pairs", "-n", 3, "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other
    assert first.count("target:") == 3
    assert "\x1b" not in inspect("segment-books").out


def test_dropped_text_includes_that_of_the_cleaners(inspect):
    examples = records(inspect("pairs", "--dropped", "-n", 100, "--json"))
    assert {(each["reason"], each["text"], each["file"], each["document"]) for each in examples} >= {
        ("redirect", "#REDIRECT [[Mill]]", "dump.xml", "Mills"),
        ("heading", "== History ==", "dump.xml", "Mill"),
        ("hole", "It weighs \ufffd in all.", "dump.xml", "Mill"),
        ("not data", "", "shelf.zip:README.md", None),
        ("heading", "CHAPTER I.", "shelf.zip:fog.txt", "Fog, and Other Weather"),
        ("notice", "See www.example.org for more.", "shelf.zip:fog.txt", "Fog, and Other Weather"),
        ("too short", "Oh no.", "shelf.zip:fog.txt", "Fog, and Other Weather"),
    }
    lists = records(inspect("pairs", "--reason", "list", "-n", 100, "--json"))
    assert len(lists) == EXAMPLES_PER_REASON
    assert all(each["text"].split()[-1] == each["document"].split()[-1] for each in lists)

    with pytest.raises(InputError, match=r"The reasons are: .*hole"):
        inspect("pairs", "--reason", "holes")
    with pytest.raises(InputError, match="Cannot inspect bpe"):
        inspect("bpe")


@pytest.mark.usefixtures("in_process")
def test_the_examples_do_not_depend_on_slices_and_are_in_no_cache_key(corpus, tmp_path):
    stored = []
    for megabytes in (16, 0.001):
        options = {"data": corpus, "set": [f"segment.slice_megabytes={megabytes}"]}
        build(tmp_path, "pairs", **options)
        stages = ("segment-wikipedia", "pairs")
        stored.append([(folder(tmp_path, stage, **options) / "dropped.json").read_bytes() for stage in stages])
    assert stored[0] == stored[1]
    pairs = artifact(tmp_path, "pairs", **options)
    digest = pairs.digest()
    del pairs.manifest.files["dropped.json"]
    assert pairs.digest() == digest


def test_a_renamed_file_has_its_new_name(inspect, command, corpus, tmp_path):
    (corpus / "wikipedia/dump.xml").rename(corpus / "wikipedia/moved.xml")
    command(
        "run", "pairs", "--untracked", "--data", corpus, *set_options("pairs.heldout=0"), "--store", tmp_path / "store"
    )
    assert [each["file"] for each in records(inspect("pairs", "--reason", "redirect", "--json"))] == ["moved.xml"]


@pytest.mark.parametrize("release", ["v1", "77f8d74", "149995e"])
def test_a_released_store_shows_its_records_and_says_how_to_get_examples(command, release, tmp_path):
    store = shutil.copytree(ROOT / f"tests/fixtures/store-{release}", tmp_path / "store")
    for stage in ("pairs", "stories", "segment-books"):
        assert len(records(command("inspect", stage, "-n", 2, "--json", "--store", store))) == 2
    with pytest.raises(InputError, match=r"--force segment-books .*--force pairs"):
        command("inspect", "pairs", "--dropped", "--store", store)


def test_a_filter_that_drops_nothing_is_named_as_such(command, corpus, tmp_path, caplog):
    idle = ["filters.idle.function=regex", "filters.idle.options.pattern=zzz"]
    build(tmp_path, "pairs", data=corpus, set=idle)
    assert "warning: the filter idle dropped nothing" in caplog.text
    assert command("inspect", "pairs", "--reason=idle", "--store", tmp_path).out == "pairs dropped nothing.\n"
    with pytest.raises(InputError, match="listed by `storycloze inspect pairs"):
        command("inspect", "segment-books", "--reason=idle", "--store", tmp_path)
    with pytest.raises(InputError, match="Did you mean segment-books"):
        command("inspect", "segment-book", "--store", tmp_path)
