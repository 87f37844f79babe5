"""Loading and applying filters, from the original files and from a remote worker's copy."""

import shutil
import sys
from pathlib import Path

import pytest

from common.errors import InputError
from common.job import Job
from flows.engine.plan import stage_files
from pipelines.filters.filter_set import FilterSet, check
from tests.helpers import plan

PASSAGES = [["A cat sat.", "A dog ran.", "A hen flew."], ["A cow ate."]]
WITHOUT_DOG = [["A cat sat."], ["A hen flew."], ["A cow ate."]]
BLOCK_LIST = """
from pathlib import Path

def keep(text, path=None):
    return Path({}).read_text() not in text
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Returns the job of `pairs` for a filter `mine`, whose code is in project/code/mine.py."""
    (tmp_path / "project/code").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("block.txt").write_text("dog")

    def job(code, *settings, runner="DirectRunner"):
        Path("code/mine.py").write_text(code)
        settings = ["filters.mine.function=code/mine.py:keep", f"beam.runner={runner}", *settings]
        stage = plan(tmp_path / "store", "pairs", set=settings).graph["pairs"]
        return Job("", f"memory://{tmp_path.name}", settings=stage.settings, user_files=stage_files(stage))

    return job


def kept(filter_set):
    with filter_set.loaded("books") as (text_filter,):
        return text_filter.apply(PASSAGES)


def test_a_dropped_sentence_splits_its_passage(job):
    code = "def keep(text, word): return word not in text"
    assert kept(FilterSet.of(job(code, "filters.mine.options.word=dog"))) == WITHOUT_DOG


def test_a_document_filter_gets_the_whole_text(job):
    code = r"def keep(text): return text != 'A cat sat.\nA dog ran.\nA hen flew.\n\nA cow ate.'"
    assert kept(FilterSet.of(job(code, "filters.mine.level=document"))) == []


def test_document_filters_come_first_and_then_names_decide(job):
    settings = ["filters.z.function=english", "filters.a.function=code/mine.py:keep", "filters.a.corpora=books"]
    filters = FilterSet.of(job("", *settings))
    assert (filters.names_for("books"), filters.names_for("wikipedia")) == (["z", "a", "mine"], ["z", "mine"])


@pytest.mark.parametrize(
    ("expression", "setting"),
    [
        ("'block.txt'", "files=block.txt"),
        ("Path(__file__).parents[1] / 'block.txt'", "files=*.txt"),
        ("path", "options.path=block.txt"),
        ("path", "options.path={}/block.txt"),
    ],
)
def test_a_remote_worker_needs_none_of_the_launchers_files(job, tmp_path, monkeypatch, expression, setting):
    Path("code/sibling.py").write_text(BLOCK_LIST.format(expression))
    setting = f"filters.mine.{setting.format(Path.cwd())}"
    filters = FilterSet.for_workers(job("from sibling import keep", setting, runner="DaskRunner"))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    assert kept(filters) == WITHOUT_DOG
    assert Path.cwd() == tmp_path


def test_an_undeclared_data_file_is_rejected(job):
    code = BLOCK_LIST.format("'block.txt'")
    message = r"read .*block.txt.* filters.mine.files"
    with pytest.raises(InputError, match=message):
        kept(FilterSet.of(job(code)))
    with pytest.raises(InputError, match=message):
        check(job(code, runner="DaskRunner"))


def test_a_workers_different_file_at_the_same_path_is_rejected(job):
    code = BLOCK_LIST.format(repr(str(Path("block.txt").absolute())))
    filters = FilterSet.for_workers(job(code, "filters.mine.files=block.txt", runner="DaskRunner"))
    assert kept(filters) == WITHOUT_DOG
    Path("block.txt").write_text("cat")
    with pytest.raises(InputError, match="relative path"):
        kept(filters)


@pytest.mark.parametrize("runner", ["DirectRunner", "DaskRunner"])
def test_an_exception_names_the_filter_the_line_and_the_text(job, runner):
    filters = FilterSet.for_workers(job("def keep(text):\n    return 1 / ('dog' not in text)", runner=runner))
    with pytest.raises(InputError) as raised:
        kept(filters)
    expected = f'filter mine failed in {Path.cwd()}/code/mine.py, line 2, on the sentence "A dog ran.". ZeroDivision'
    assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("body", "result"),
    [("pass", "None"), ("return text", "a str"), ("yield", "a generator"), ("return 0.1", "0.1"), ("return -1", "-1")],
)
def test_a_result_that_is_no_decision_is_an_error(job, body, result):
    with pytest.raises(InputError, match=f"returned {result} for the sentence"):
        kept(FilterSet.of(job(f"def keep(text): {body}")))


def test_each_shard_starts_from_fresh_state_and_leaves_no_modules(job):
    Path("code/state.py").write_text("seen = []")
    filters = FilterSet.of(job("from state import seen\ndef keep(text): return seen.append(1) or len(seen) != 2"))
    before = {name for name in sys.modules if name.startswith("users_code")}
    assert kept(filters) == kept(filters) == WITHOUT_DOG
    assert {name for name in sys.modules if name.startswith("users_code")} == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["function=absent.py:keep"], "cannot read .*absent.py"),
        (["function=code/mine.py:kep"], "has no function 'kep'"),
        (["options.limit=1"], "unexpected keyword argument 'limit'"),
        (["function=regex"], "missing a required argument: 'pattern'"),
        (["function=regex", "options.pattern=(a"], "options.pattern .* not a valid regular expression"),
        (["function=regex", "options.pattern=1999"], "Quote it"),
        (["function=regex", "options.pattern=a", "options.keep=no"], "true or false"),
        (["function=english", "options.language=fr"], "unexpected keyword"),
    ],
)
def test_the_check_rejects_a_filter_that_cannot_run(job, settings, message):
    with pytest.raises(InputError, match=message):
        check(job("def keep(text): return True", *(f"filters.mine.{setting}" for setting in settings)))
