"""Corpora and sets that a user declares."""

import json
import random
import shutil

import pyarrow.parquet as pq
import pytest

from common.errors import InputError
from flows.config.load import load_settings
from model.training.stages import starting_model, train_spec, weighted_sources
from tests.helpers import artifact, build, folder, invented_sentences, pending, plan

pytestmark = pytest.mark.usefixtures("in_process")
RANDOM = random.Random(0)
NEWS = [invented_sentences(RANDOM, 4) for _ in range(60)]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def news(tmp_path):
    rows = [{"id": f"n{number}", "text": " ".join(sentences)} for number, sentences in enumerate(NEWS)]
    write_lines(tmp_path / "mine/news/a/part.jsonl", rows[:30])
    write_lines(tmp_path / "mine/news/b/part.jsonl", [*rows[30:], {"id": "short", "text": "It rose. So."}])
    return tmp_path / "mine/news"


def documents(store, **options):
    return {
        row["name"]: row for row in pq.read_table(folder(store, "pairs", **options) / "documents.parquet").to_pylist()
    }


@pytest.mark.slow
def test_a_corpus_alone_trains_a_model_and_no_pair_crosses_a_document(news, tmp_path, caplog):
    store, events = tmp_path / "store", []
    options = {"data": news.parent, "set": ["corpora.news.weight=2"]}
    assert build(store, "pretrain", events=events, **options) == ["segment-news", "cloze", "pairs", "bpe", "pretrain"]
    assert [event["message"][:19] for event in events[:2]] == ["there is no set of ", "there are no storie"]
    assert "read the rows of 2 files as documents" in caplog.text
    traced = documents(store, **options)
    by_id = {row["doc_id"]: NEWS[int(name[1:])] for name, row in traced.items() if row["kept"]}
    pairs = [
        row
        for split in ("train", "heldout")
        for row in pq.read_table(folder(store, "pairs", **options) / split).to_pylist()
    ]
    assert len(pairs) == 240
    assert all([*pair["context"], pair["target"]] == by_id[pair["doc_id"]][: pair["position"] + 1] for pair in pairs)
    assert (traced["n0"]["file"], traced["n59"]["file"]) == ("a/part.jsonl", "b/part.jsonl")
    assert (traced["short"]["kept"], traced["short"]["reason"]) == (False, "no target")
    with pytest.raises(InputError, match=r"evaluate cannot run\. There are no cases"):
        plan(store, "evaluate", **options)

    (news / "a").rename(news / "c")
    assert pending(store, "pretrain", **options) == {}
    assert build(store, "pretrain", **options) == []
    assert documents(store, **options) == {
        name: row | {"file": row["file"].replace("a/", "c/")} for name, row in traced.items()
    }
    build(store, "pretrain", **options)
    assert len(list(store.glob("pairs/*"))) == 2


def test_each_corpus_has_its_weight_even_if_one_name_starts_another(store, news):
    declared = [f"corpora.news.path={news}/a", f"corpora.news-20261.path={news}/b", "corpora.news-20261.weight=3"]
    options = {"set": [*declared, "corpora.books.weight=0"]}
    build(store, "bpe", **options)
    planned = plan(store, "pretrain", **options)
    job = planned.job(planned.graph["pretrain"], {name: found for name, found, _ in planned.statuses() if found}, "")
    sources = weighted_sources(job, train_spec(job, "pretrain", *starting_model(job)), "train")
    assert [(source.name, len(source.shards), weight) for source, weight in sources] == [
        ("news", 1, 1),
        ("news-20261", 1, 3),
        ("wikipedia", 1, 1),
    ]
    assert list(pending(store, "pretrain", set=[*declared, "corpora.news.weight=5"])) == ["pretrain"]
    assert (
        "corpora.news.kind: books -> wikipedia"
        in pending(store, set=[*declared, "corpora.news.kind=wikipedia"])["segment-news"]
    )


@pytest.mark.parametrize(
    ("assignment", "hint"),
    [
        ("corpora.books.path=a", "Set data.books"),
        ("sets.test.path=b", "Set data.test"),
        ("pretrain.books_weight=2", "Set corpora.books.weight"),
        ("systems.scratch.set.pretrain.books_weight=2", "Set systems.scratch.set.corpora.books.weight"),
    ],
)
def test_a_setting_of_a_built_in_row_has_one_name(assignment, hint):
    with pytest.raises(InputError, match=hint):
        load_settings("demo", None, [assignment])


@pytest.fixture
def quiz(tmp_path):
    """Cases of one to three sentences of the news, with two to four endings."""
    rows = [
        {"context": story[: 1 + n % 3], "endings": [story[1 + n % 3], *NEWS[-1][: 1 + n % 3]], "label": 0}
        for n, story in enumerate(NEWS[:6])
    ]
    return f"sets.quiz.path={write_lines(tmp_path / 'quiz.jsonl', rows)}"


def test_a_further_set_is_scored_and_nothing_is_trained_or_fitted_again(store, quiz):
    assert build(store, set=[quiz]) == [
        "cloze",
        "overlap-stories",
        "overlap-pairs",
        "evaluate",
        "evaluate-bow",
        "report",
    ]
    report = folder(store, "report", set=[quiz])
    rows = pq.read_table(
        report / "predictions.parquet", filters=[("split", "=", "quiz"), ("rule", "=", "pmi")]
    ).to_pylist()
    assert [len(row["scores"]) for row in rows] == [2, 3, 4] * 2
    for row in rows:
        assert row["scores"][row["choice"] - 1] == max(row["scores"])
        assert row["swapped_choice"] > 0
    (metric,) = (
        found
        for found in json.loads((report / "metrics.json").read_text())
        if found["split"] == "quiz" and found["headline"]
    )
    assert (metric["n"], metric["accuracy"]) == (6, sum(row["choice"] == 1 for row in rows) / 6)
    assert "6 cases, on which chance is 36.1%" in (report / "report.html").read_text()
    with pytest.raises(InputError, match="that artifact has no set quiz"):
        plan(store, set=[quiz], use=[f"cloze={folder(store, 'cloze')}"])


def test_a_set_that_is_held_out_leaves_the_training_text_however_short_its_stories(store, news, quiz):
    options = {"set": [quiz, f"corpora.news.path={news}", "sets.quiz.hold_out=true"]}
    build(store, "pairs", **options)
    assert [name for name, row in documents(store, **options).items() if row["reason"] == "cloze leak"] == [
        f"n{number}"
        for number in (*range(6), 59)  # The last gave the wrong endings.
    ]


def test_a_set_alone_gets_a_report(store, quiz):
    options = {"set": [quiz, "data.cloze=none"], "use": [f"finetune={folder(store, 'finetune')}"]}
    build(store, **options)
    assert "of 6 quiz cases" in (folder(store, "report", **options) / "report.html").read_text()


def test_a_supervised_system_skips_a_set_that_shares_stories_with_its_own(store, data):
    options = {"set": [f"sets.again.path={shutil.copy(data / 'cloze/validation.csv', data / 'again.csv')}"]}
    build(store, "evaluate-bow", **options)
    counts = artifact(store, "evaluate-bow", **options).manifest.counts
    assert (list(counts["cases"]), list(counts["skipped"])) == (["validation", "test"], ["again"])


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["corpora.news.pth=x"], "Did you mean path"),
        (["corpora.My News.path=x"], "lower-case letters"),
        (["corpus.news.path=x"], r"Did you mean corpora\.NAME\.path"),
        (["corpora.book.weight=2"], r"book does not exist.*corpora\.book\.path"),
        (["corpora.stories.path=x"], "that name is taken"),
        (["corpora.wikipedia.rows=sentences"], "is an article"),
        (["data.books=none", "data.wikipedia=none"], r"set corpora\.NAME\.path"),
        (["sets.tset.hold_out=true"], "The set tset has no file"),
        (["sets.quiz.path=absent.jsonl"], "absent.jsonl does not exist"),
        (["systems.mine.scorer=os.path"], "there is no scorer 'os.path'"),
        (["systems.bow.fitted_on=test"], "cannot be the test set"),
        (["systems.bow.fitted_on=valid"], "Did you mean validation"),
        (["systems.bow.sets=quiz"], "there is no set 'quiz'"),
        (["systems.scratch.set.corpora.book.weight=0"], "Did you mean books"),
        (["systems.scratch.options.width=3"], r"set\.network\.options"),
        (["network.options.width=3"], "hierarchical takes none"),
    ],
)
def test_a_bad_declaration_is_refused(tmp_path, assignments, message):
    with pytest.raises(InputError, match=message):
        plan(tmp_path, set=assignments)
