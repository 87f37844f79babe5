"""The readers on real files, which cannot ship with the project."""

import json

import pytest

from common.cases import join_text
from common.text import normalize_text
from pipelines.pairs.minhash import DocumentStatus
from pipelines.preview import declared_corpus, sentences_in
from pipelines.settings import CorpusSettings
from pipelines.stories.cases import cases_of, cloze_table
from pipelines.stories.stage import read_stories
from tests.helpers import REAL, dump, needs_real_data, page
from tests.pipelines.helpers import answers_of, statuses_of

pytestmark = needs_real_data
MENDED = """convert-lost nihongo-subject-lost ipa-brace-in-lead quote-template-lost table-leaks bullets-lost thumb-leaks
ref-leaks unclosed-tags-slow redirect-blank-doc multistream-zero-articles truncated-bz2 adjacent-quotes
abbreviation-approx e088-max-length hard-wraps-crlf pretokenised-bookcorpus licence-boilerplate duplicate-books
spm-long-lines spm-memory italic-possessive-ship fraction-glued-frac speech-tag-protested ends-in-numeral-i bang-in-name
note-mark-ends-paragraph double-spaced-wraps awww-is-not-a-url notice-takes-whole-book line-end-hyphen-compound
line-end-hyphen-word""".split()


def sentences(path, allow_truncated=False):
    corpus = declared_corpus("wikipedia", CorpusSettings(kind="wikipedia", allow_truncated=True))
    return list(sentences_in(str(path), path.stat().st_size, corpus=corpus if allow_truncated else None))


@pytest.mark.slow
def test_reported_faults(read):
    cases = {case["id"]: case for case in map(json.loads, (REAL / "cases.jsonl").open())}
    found = {}
    for name in MENDED:
        case = cases[name]
        text = case["input"]
        found[name] = read(dump(page(text)) if case["kind"] == "wikitext" else dump(text) if text[0] == "<" else text)
        assert found[name] == case.get("expect_sentences", found[name]), name
    assert "12 km" in found["convert-lost"][0]
    assert "(" not in found["ipa-brace-in-lead"][0]
    counts = {
        "convert-lost": 2,
        "ipa-brace-in-lead": 2,
        "quote-template-lost": 3,
        "bullets-lost": 2,
        "unclosed-tags-slow": 2,
    }
    assert {name: len(found[name]) for name in counts} == counts


@pytest.mark.slow
def test_small_files():
    expected = json.loads((REAL / "small-files/expected.json").read_text())
    wanted = {name: file["sentences"] for name, file in expected.items() if "sentences" in file}
    assert {name: sentences(REAL / "small-files" / name) for name in wanted} == wanted


@pytest.mark.slow
def test_a_multistream_dump_equals_its_single_stream_twin():
    twin = sentences(REAL / "layouts/wikipedia/enwiki-2016-gensim.xml.bz2")
    assert sentences(REAL / "real/wikipedia/enwiki-2016-pages-articles-multistream.xml.bz2") == twin


@pytest.mark.slow
def test_every_corpus_layout_gives_prose():
    for path in [*(REAL / "layouts/wikipedia").iterdir(), *(REAL / "layouts/books").iterdir()]:
        found = sentences(path, allow_truncated="unclosed" in path.name)
        assert len(found) > 20 or path.name.startswith("aawiki"), path
        assert not [sentence for sentence in found if "Project Gutenberg" in sentence and path.parent.name == "books"]


@pytest.mark.slow
@pytest.mark.parametrize("edition", ["alice-epub3.epub", "alice-gutenberg-epub2.epub", "dracula_345-latin1.txt"])
def test_other_editions_are_near_duplicates(edition):
    paths = REAL / "layouts/books" / edition, next((REAL / "real/books").glob(f"{edition[:5]}*"))
    assert sorted(statuses_of(map(sentences, paths))) == [DocumentStatus.TRAIN, DocumentStatus.NEAR_DUPLICATE]


@pytest.mark.slow
def test_every_story_layout():
    from lm_eval.tasks.hellaswag.utils import preprocess

    for path in (REAL / "layouts/stories").iterdir():
        if path.name.startswith("roc"):
            assert {len(story) for story in read_stories(str(path))} == {5}, path
        elif path.name.startswith("hellaswag"):
            rows, table = [json.loads(line) for line in path.open()], cloze_table(str(path))
            assert answers_of(table) == [row["label"] + 1 for row in rows]
            for row, case in zip(rows, cases_of(table), strict=True):
                assert case.id == str(row["ind"])
                theirs = [preprocess(f"{row['activity_label']}: {row['ctx']}"), *map(preprocess, row["endings"])]
                ours = [join_text(*case.context, case.lead_in), *case.endings]
                assert [normalize_text(text).lower() for text in ours] == [
                    normalize_text(text).lower() for text in theirs
                ]
        else:
            table = cloze_table(str(path))
            assert len(cases_of(table)) >= 10
            unlabelled = "no_label" in path.name or path.name.endswith("_test.csv")
            assert set(answers_of(table) or []) == (set() if unlabelled else {1, 2}), path


@pytest.mark.slow
def test_a_context_with_a_list_of_endings():
    table = cloze_table(str(REAL / "small-files/context-endings.jsonl"))
    found = zip(cases_of(table), answers_of(table), strict=True)
    expected = json.loads((REAL / "small-files/expected.json").read_text())["context-endings.jsonl"]["cases"]
    assert [{"context": case.context, "endings": case.endings, "answer": answer} for case, answer in found] == expected
