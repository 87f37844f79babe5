"""A table from `sentences --out` is read back without joining sentences that were not consecutive."""

import json
import random
from dataclasses import replace
from itertools import groupby

import pytest

from common.errors import InputError
from pipelines.books.stage import BOOKS
from pipelines.funnel import Funnel
from pipelines.reading.slices import opened, plan
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings
from pipelines.wikipedia.stage import WIKIPEDIA
from tests.helpers import invented_sentences
from tests.pipelines.helpers import delimited, parquet, workbook

# Four documents, each with three passages of ten sentences.
ROWS = [
    {
        "text": text,
        "source": "books",
        "doc_id": f"d{number // 30}",
        "passage": number % 30 // 10,
        "position": number % 30,
        "file": "tales.zip",
        "document": f"Tale {number // 30}",
        "split": "train",
    }
    for number, text in enumerate(invented_sentences(random.Random(0), 120))
]
KEPT = [row for number, row in enumerate(ROWS) if number % 7 != 3]
SHUFFLED = random.Random(0).sample(KEPT, len(KEPT))
FORMATS = {
    "Parquet": lambda rows: parquet(**{column: [row[column] for row in rows] for column in rows[0]}),
    "JSON Lines": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "JSON": lambda rows: json.dumps(rows).encode(),
    "CSV": lambda rows: delimited([rows[0], *(row.values() for row in rows)]).encode(),
    "workbook": lambda rows: workbook([list(rows[0]), *(list(row.values()) for row in rows)]),
}


def true_passages(rows, columns=("doc_id", "passage")):
    runs = groupby(enumerate(rows), lambda pair: (pair[1]["position"] - pair[0], *map(pair[1].get, columns)))
    return sorted([row["text"] for _, row in run] for _, run in runs)


def without(rows, *columns):
    return [{column: value for column, value in row.items() if column not in columns} for row in rows]


@pytest.fixture
def passages(tmp_path):
    def passages(rows, table_format="Parquet", corpus=BOOKS):
        path, found = tmp_path / "table", []
        size = path.write_bytes(FORMATS[table_format](rows))
        for item in plan([{"url": str(path), "size": size, "digest": ""}], slice_bytes=3000):
            with opened(*item) as members:
                for _, document in corpus.documents(next(members), load_splitter("fast"), Funnel()):
                    found += document
        return sorted(found)

    return passages


@pytest.mark.parametrize("table_format", FORMATS)
@pytest.mark.parametrize("rows", [KEPT, KEPT[::-1], SHUFFLED], ids=["in order", "reversed", "shuffled"])
def test_a_passage_ends_at_each_gap_in_any_order_and_format(passages, rows, table_format):
    assert passages(rows, table_format) == true_passages(KEPT)


@pytest.mark.parametrize("corpus", [WIKIPEDIA, replace(BOOKS, settings=CorpusSettings(rows="sentences"))])
def test_any_corpus_honours_the_numbers(passages, corpus):
    assert passages(SHUFFLED, corpus=corpus) == true_passages(KEPT)


def test_the_numbers_are_honoured_when_other_columns_were_removed(passages):
    assert passages(without(SHUFFLED, "doc_id")) == true_passages(KEPT)
    assert passages(without(KEPT, "doc_id", "document")) == true_passages(KEPT)
    assert passages(without(SHUFFLED, "passage")) == true_passages(KEPT, ["doc_id"])
    assert passages(without(ROWS, "position")) == true_passages(ROWS)


def test_a_blank_row_and_a_row_without_a_position_are_gaps(passages):
    first, second, third, fourth, fifth = ({**row, "position": float(row["position"])} for row in ROWS[:5])
    rows = [first, {**second, "text": ""}, third, fourth, {**fifth, "position": None}]
    assert passages(rows, "CSV") == sorted([[first["text"]], [third["text"], fourth["text"]], [fifth["text"]]])


@pytest.mark.parametrize("position", ["1,204", "1.204", "1 204", "1.20E+03"])
def test_a_position_that_a_spreadsheet_reformatted_is_rejected(passages, position):
    with pytest.raises(InputError, match=r"table: .*`position`.*not a whole number"):
        passages([{**ROWS[0], "position": position}], "CSV")


def test_a_table_that_was_appended_to_itself_is_not_interleaved(passages):
    assert passages(KEPT + KEPT) == sorted(2 * true_passages(KEPT))


def test_sentences_are_not_cleaned_or_split_again(passages):
    texts = ["He wrote for Yahoo! Japan.", "NO!", "Behind the door stood", "and so on – for pages."]
    assert passages([{**row, "text": text} for row, text in zip(ROWS, texts, strict=False)]) == [texts]


def test_documents_with_a_position_stay_apart(passages):
    rows = [{"position": rank, "text": "It rained. It snowed."} for rank in range(3)]
    assert passages(rows) == [["It rained.", "It snowed."]] * 3


def test_a_table_longer_than_the_window_joins_only_consecutive_sentences(passages, monkeypatch):
    monkeypatch.setattr("pipelines.segmenting.numbered_sentences.WINDOW_ROWS", 20)
    assert passages(KEPT) == true_passages(KEPT)
    found = passages(SHUFFLED)
    assert sum(map(len, found)) == len(KEPT)
    assert all(any(" ".join(part) in " ".join(whole) for whole in true_passages(KEPT)) for part in found)
