"""Corpora that are tables, whose rows may be documents or sentences."""

import gzip
import json
import random
from dataclasses import replace

import pytest

from common.errors import InputError
from pipelines.books.stage import BOOKS
from pipelines.funnel import Funnel
from pipelines.reading.slices import opened, plan
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings
from tests.helpers import invented_sentences
from tests.pipelines.helpers import delimited, parquet, workbook

SENTENCES = ["The café, it's said, was shut.", *invented_sentences(random.Random(0), 119)]
DOCUMENTS = [SENTENCES[start : start + 3] for start in range(0, 120, 3)]
TEXTS = list(map(" ".join, DOCUMENTS))
WITH_IDS = [["ID", "text"], *enumerate(TEXTS)]


def lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def read(tmp_path):
    """The documents' names, their sentences, and what the rows were taken for."""

    def read(content, slice_bytes=10**9, **settings):
        path, funnel = tmp_path / "corpus", Funnel()
        size = path.write_bytes(content.encode() if isinstance(content, str) else content)
        corpus, found = replace(BOOKS, name="news", settings=CorpusSettings(**settings)), []
        for item in plan([{"url": str(path), "size": size, "digest": ""}], slice_bytes):
            with opened(*item) as members:
                found += corpus.documents(next(members), load_splitter("fast"), funnel)
        return [name for name, _ in found], [passage for _, (passage,) in found], dict(funnel.rows_taken_for)

    return read


@pytest.mark.parametrize(
    "content",
    [
        lines({"id": number, "text": text} for number, text in enumerate(TEXTS)),
        lines({"id": number, "text": sentences} for number, sentences in enumerate(DOCUMENTS)),
        json.dumps([{"id": number, "text": text} for number, text in enumerate(TEXTS)], indent=0).replace("{\n", "{"),
        parquet(text=TEXTS, doc_id=list(range(40))),
        delimited(WITH_IDS).encode("utf-8-sig"),
        delimited(WITH_IDS, delimiter=";").encode("cp1252"),
        delimited([["id", "text"], *WITH_IDS[1:]], delimiter="\t").encode("utf-16"),
        gzip.compress(delimited([["", *WITH_IDS[0]], *([0, *row] for row in WITH_IDS[1:])]).encode()),
        delimited(WITH_IDS, lineterminator="\r"),
        delimited([["My export", ""], [], ["ID", "TEXT", ""], *WITH_IDS[1:]]),
        "sep=;\n" + delimited(WITH_IDS, delimiter=";", quoting=1).replace('";"', '"; "'),
        delimited(WITH_IDS, delimiter="|"),
        workbook(WITH_IDS),
        gzip.compress(workbook(WITH_IDS)),
    ],
    ids=range(14),
)
def test_short_documents_stay_apart_however_they_were_saved(read, content):
    assert read(content) == (list(map(str, range(40))), DOCUMENTS, {"documents (they hold several sentences)": 1})


@pytest.mark.slow
@pytest.mark.parametrize("slice_bytes", [10**9, 900, 170])
def test_each_kind_of_evidence_however_the_file_is_sliced(read, slice_bytes):
    def taken(rows):
        names, documents, guesses = read(lines(rows), slice_bytes)
        ((guess, files),) = guesses.items()
        assert files == 1
        return guess, names[:2], documents

    assert taken({"text": text} for text in TEXTS) == ("documents (they hold several sentences)", [None] * 2, DOCUMENTS)
    assert taken({"url": f"u{n}", "text": text} for n, text in enumerate(SENTENCES)) == (
        "documents (each has its own `url`)",
        ["u0", "u1"],
        [[sentence] for sentence in SENTENCES],
    )
    assert taken({"id": n, "doc_id": f"d{n // 3}", "text": text} for n, text in enumerate(SENTENCES)) == (
        "sentences (those with the same `doc_id` are joined)",
        ["d0", "d1"],
        DOCUMENTS,
    )
    guess, _, documents = taken({"text": text} for text in SENTENCES)
    assert guess.startswith("sentences (they have no ids")
    assert len(documents) < 3


def test_a_short_document_is_not_cleaned_as_a_book_is(read):
    texts = [
        "The hotel was clean. We loved the pool",
        "Good Stay\n\nPrices rose last year. See https://example.org/a for more.",
        "I loved it.<br /><br />The plot &amp; the cast were good.",
    ]
    assert read(lines({"Review ID": f"r{number}", "text": text} for number, text in enumerate(texts)))[:2] == (
        ["r0", "r1", "r2"],
        [
            ["The hotel was clean.", "We loved the pool"],
            ["Prices rose last year."],
            ["I loved it.", "The plot & the cast were good."],
        ],
    )


def test_rows_overrides_the_guess(read):
    numbered = lines({"id": number, "text": text} for number, text in enumerate(SENTENCES))
    _, documents, guesses = read(numbered, rows="sentences")
    assert (len(documents) < 3, guesses) == (True, {})
    assert len(read(lines({"text": text} for text in SENTENCES), rows="documents")[1]) == 120


def test_a_row_too_long_for_the_sample_is_a_document(read):
    long = invented_sentences(random.Random(1), 1500)
    assert read(lines([{"text": " ".join(long)}, {"text": TEXTS[0]}]))[1] == [long, DOCUMENTS[0]]


def test_the_text_column_can_be_named(read):
    content = lines({"title": f"T{number}", "id": number, "body": text} for number, text in enumerate(TEXTS))
    assert read(content, column="body")[:2] == ([f"T{number}" for number in range(40)], DOCUMENTS)
    with pytest.raises(InputError, match=r"no `text`\. Its columns are title, id, body\..*corpora\.news\.column"):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,It rose, and fell.", "line 2: the row has more cells than the header"),
        ('id,text\n1,"It rose.', "line 2: unexpected end"),
        ('```json\n{"text": "It rose."}\n```', "is not JSON"),
        ('{"text": 5}', "`text` is 5, not text"),
        ('[{"text": "It rose."}', "not valid JSON"),
    ],
)
def test_a_bad_table_is_explained(read, content, message):
    with pytest.raises(InputError, match=f"corpus.*{message}"):
        read(content)


@pytest.mark.parametrize("first_line", ["Contents\tPage", "Mind, Body, and Soul", "The Ferry"])
def test_a_book_is_not_taken_for_a_table(read, first_line):
    assert read(f"{first_line}\n\n{TEXTS[0]}\n")[1] == [DOCUMENTS[0]]


@pytest.mark.parametrize("line", ["| id | name |", "|id|name|", "Home | Text | About"])
def test_a_markdown_table_or_a_menu_does_not_make_a_book_a_table(read, line):
    assert read(f"{line}\n\n{TEXTS[0]}\n")[1] == [DOCUMENTS[0]]


def test_a_table_may_have_spaces_around_its_bars(read):
    assert read(f"id | text\n0 | {TEXTS[0]}\n")[1] == [DOCUMENTS[0]]
