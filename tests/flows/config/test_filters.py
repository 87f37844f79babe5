"""The table of filters, and its place in the cache keys."""

from pathlib import Path

import pytest

from common.errors import InputError
from flows.engine.preflight import notices
from tests.helpers import plan

MINE = ["filters.mine.function=mine.py:keep", "filters.mine.options.path=block.txt", "filters.mine.files=more.txt"]
REGEX = ["filters.digits.function=regex", r"filters.digits.options.pattern=\d"]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"mine.py": "from words import keep", "words.py": "", "block.txt": "", "more.txt": ""}.items():
        Path(name).write_text(text)


def keys(*settings):
    planned = plan("store", "finetune", "sentences", set=settings)
    return {stage.name: planned.recipe(stage, {}).key for stage in planned.stages}


@pytest.mark.parametrize("file", ["mine.py", "words.py", "block.txt", "more.txt"])
def test_an_edit_changes_only_the_keys_of_pairs_and_sentences(file):
    before = keys(*MINE)
    Path(file).write_text("edited = 1")
    assert {name for name, key in keys(*MINE).items() if key != before[name]} == {"pairs", "sentences"}


def test_the_key_does_not_depend_on_how_the_filters_are_given():
    corpora = "filters.digits.corpora="
    reordered = [f"{corpora}wikipedia,books", *REGEX, *MINE[::-1], "filters.digits.level=sentence"]
    assert keys(*MINE, *REGEX, f"{corpora}books,wikipedia") == keys(*reordered) != keys(*MINE)
    assert keys(*MINE, "filters.mine.enabled=false") == keys()


def test_the_language_identifier_is_in_the_key_only_if_it_is_used():
    for settings, is_used in [(REGEX, False), (["filters.en.function=english"], True)]:
        stages = plan("store", set=settings).stages
        assert [stage.name for stage in stages if "py3langid" in stage.code.libraries] == ["pairs"] * is_used


def test_a_system_can_train_without_a_filter():
    raw = ["systems.raw.about=Unfiltered", "systems.raw.set.filters.digits.enabled=false"]
    graph = plan("store", "evaluate-raw", set=[*REGEX, *raw]).graph
    assert "filters.digits" in graph["pairs"].settings
    assert "filters.digits" not in graph["pairs-raw"].settings
    assert graph["pairs-raw"].needs == graph["pairs"].needs


def test_the_log_says_that_stories_are_not_filtered_only_if_that_could_surprise():
    def is_noted(stage, *settings):
        planned = plan("store", stage, set=settings)
        return any("not filtered" in notice for notice in notices(planned, planned.statuses()))

    assert is_noted("finetune", *REGEX)
    assert not is_noted("pairs", *REGEX)
    assert not is_noted("finetune", *REGEX, "filters.digits.corpora=books")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["filters.mine.level=document"], "mine has no function"),
        (["filters.mine.function=regexp"], "no filter 'regexp'"),
        (["filters.mine.function=absent.py:keep"], "Cannot read .*absent.py"),
        (["filters.mine.fuction=regex"], "Did you mean function"),
        (["filters.duplicate.function=english"], "built-in drop reason"),
        ([*REGEX, "filters.digits.corpora=boks"], "Did you mean books"),
        ([*REGEX, "filters.digits.corpora=stories"], "do not apply to the stories"),
        ([*REGEX, "filters.digits.files=more.txt"], "reads no files"),
        ([*MINE, "filters.mine.files=absent.txt"], "matches no file"),
    ],
)
def test_a_bad_row_is_rejected_while_planning(settings, message):
    with pytest.raises(InputError, match=message):
        plan("store", "pairs", set=settings).statuses()


def test_an_empty_table_is_rejected():
    Path("empty.toml").write_text("[filters.mine]")
    with pytest.raises(InputError, match="mine has no function"):
        plan("store", config="empty.toml")


@pytest.mark.parametrize(("typed", "value"), [("False", False), ("true", True), ("'False'", "False"), ("No", "No")])
def test_an_option_may_spell_a_boolean_as_python_does(typed, value):
    settings = plan("store", "pairs", set=[*MINE, f"filters.mine.options.on={typed}"]).settings
    assert settings["filters.mine.options"]["on"] == value
