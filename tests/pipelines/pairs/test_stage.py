import random
import shutil
import weakref

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common import files
from common.errors import InputError
from pipelines.pairs import deduplication
from pipelines.pairs.chains import cut_chains
from pipelines.pairs.deduplication import choose_heldout
from pipelines.pairs.leaks import LeakFinder
from pipelines.pairs.minhash import DocumentStatus, find_duplicates, letters, summarise
from pipelines.pairs.stage import _PairsShard
from pipelines.segmenting.shards import document_id
from pipelines.settings import PairsSettings
from tests.helpers import artifact, build, folder, invented_sentences
from tests.pipelines.helpers import statuses_of

RANDOM = random.Random(0)
BOOKS = [invented_sentences(RANDOM, 120) for _ in range(6)]
LEAK = ["Kim wanted to see the sunrise.", "She got up while it was still dark.", "She hiked to the top."]
SETTINGS = ["data.wikipedia=none", "pairs.heldout=0.4", "pairs.min_words=9", "segment.slice_megabytes=0.04"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    texts = {f"{i}.txt": " ".join(book) for i, book in enumerate(BOOKS)}
    texts["0.txt"] = " ".join(BOOKS[0][:50] + LEAK + BOOKS[0][50:])
    texts["1.txt"] = " ".join(BOOKS[1][:50]) + "\n\nCHAPTER IX\n\n" + " ".join(BOOKS[1][50:])
    texts["copy/2.txt"] = texts["2.txt"]
    texts["edition/3.txt"] = " ".join(BOOKS[3][5:]).replace("sk ", "sk, ")
    for name, text in texts.items():
        (root / "books" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "books" / name).write_text(text)
    options = {"set": [*SETTINGS, f"data.books={root}/books", "beam.workers=2"]}
    build(root / "store", "pairs", **options)
    return root, options


@pytest.mark.slow
@pytest.mark.xdist_group("pairs")
def test_pairs_are_true_to_the_books(corpus):
    root, options = corpus
    pairs = folder(root / "store", "pairs", **options)
    splits = {split: pq.read_table(pairs / split).to_pylist() for split in ("train", "heldout")}
    rows = splits["train"] + splits["heldout"]
    assert list(rows[0]) == ["source", "doc_id", "chain", "position", "context", "target"]
    kept = [BOOKS[0][:48], BOOKS[0][52:], BOOKS[1][:50], BOOKS[1][50:], *BOOKS[2:]]
    assert sorted(row["target"] for row in rows) == sorted(s for run in kept for s in run if len(s.split()) >= 9)
    for row in rows:
        assert len(row["context"]) == row["position"] <= 20
        assert any(" ".join([*row["context"], row["target"]]) in " ".join(run) for run in kept)
    assert any(len(sentence.split()) < 9 for row in rows for sentence in row["context"])
    train, heldout = ({row["doc_id"] for row in split} for split in splits.values())
    assert (len(train), len(heldout), train & heldout) == (4, 2, set())


@pytest.mark.slow
@pytest.mark.xdist_group("pairs")
def test_every_drop_is_counted(corpus):
    root, options = corpus
    segmented, paired = (
        artifact(root / "store", name, **options).manifest.counts for name in ("segment-books", "pairs")
    )
    funnel = paired["sources"]["books"]
    assert funnel["dropped"]["documents"] == {"duplicate": 1, "near duplicate": 1}
    assert funnel["dropped"]["sentences"]["cloze leak"] == 7
    pairs = sum(size["books"]["pairs"] for size in paired["sizes"].values())
    dropped = sum(sum(funnel["dropped"][unit].values()) for unit in ("sentences", "targets"))
    assert pairs + dropped == segmented["kept"]["sentences"]


@pytest.mark.slow
@pytest.mark.xdist_group("pairs")
def test_neither_workers_nor_file_names_change_a_byte(corpus, tmp_path):
    root, options = corpus
    for number, path in enumerate(sorted((root / "books").rglob("*.txt"), reverse=True)):
        shutil.copy(path, tmp_path / f"book{number}")
    other = {"set": [*SETTINGS, f"data.books={tmp_path}/book*", "beam.workers=1"]}
    build(tmp_path / "store", "pairs", **other)
    for stage in ("segment-books", "pairs"):
        assert (
            artifact(tmp_path / "store", stage, **other).digest() == artifact(root / "store", stage, **options).digest()
        )


@pytest.mark.slow
@pytest.mark.xdist_group("pairs")
def test_each_pair_is_traced_to_its_file_and_each_dropped_document_to_the_one_that_stayed(corpus):
    root, options = corpus
    pairs = folder(root / "store", "pairs", **options)
    documents = {row["file"]: row for row in pq.read_table(pairs / "documents.parquet").to_pylist()}
    assert len(documents) == 8
    for split in ("train", "heldout"):
        in_split = {row["doc_id"] for row in documents.values() if row["kept"] and row["split"] == split}
        assert in_split == set(pq.read_table(pairs / split)["doc_id"].to_pylist())
    dropped = {file: (row["reason"], row["duplicate_of"]) for file, row in documents.items() if not row["kept"]}
    assert dropped == {
        "copy/2.txt": ("duplicate", documents["2.txt"]["doc_id"]),
        "edition/3.txt": ("near duplicate", documents["3.txt"]["doc_id"]),
    }
    assert (documents["4.txt"]["source"], documents["4.txt"]["name"]) == ("books", BOOKS[4][0][:60])


@pytest.mark.slow
def test_a_corpus_that_leaves_no_pairs(store):
    with pytest.raises(InputError, match=r"no training pairs with pairs.min_words = 59"):
        build(store, "pairs", set=["pairs.min_words=59"])


@given(st.integers(1, 100), st.integers(2, 21), st.integers(0, 1000))
def test_chains_hold_each_sentence_once(count, length, offset):
    chains = cut_chains(list(range(count)), length, offset)
    assert [sentence for chain in chains for sentence in chain] == list(range(count))
    assert all(0 < len(chain) <= length for chain in chains)


def test_documents_that_only_share_a_part_or_are_short_are_no_duplicates():
    texts = [BOOKS[0], BOOKS[0][:30] + BOOKS[1], ["Yes."], ["No."], BOOKS[0][:-4]]
    assert statuses_of(texts) == [DocumentStatus.TRAIN] * 4 + [DocumentStatus.NEAR_DUPLICATE]


def test_an_abridgement_is_a_near_duplicate():
    book, other = (invented_sentences(random.Random(seed), 2000) for seed in (1, 2))
    texts = [book[:300] + book[900:1200], book, other[:1500] + book[:200]]
    assert statuses_of(texts) == [DocumentStatus.NEAR_DUPLICATE, DocumentStatus.TRAIN, DocumentStatus.TRAIN]


@pytest.mark.parametrize(
    ("documents", "share", "heldout"), [(0, 0.1, 0), (1, 0.5, 0), (2, 0.01, 1), (9, 0, 0), (300, 0.1, 30)]
)
def test_how_many_are_held_out(documents, share, heldout):
    assert len(choose_heldout(np.arange(documents, dtype=np.uint64), share, 0)) == heldout


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
def test_the_share_that_is_held_out_is_of_the_text_however_few_the_books(tmp_path, in_process, caplog, share):
    for number in range(4):
        (tmp_path / f"{number}.txt").write_text(" ".join(invented_sentences(random.Random(number), 300)))
    options = {"data": None, "set": [f"data.books={tmp_path}/*.txt", f"pairs.heldout={share}"]}
    build(tmp_path / "store", "pairs", **options)
    pairs = folder(tmp_path / "store", "pairs", **options)
    train, heldout = (pq.read_table(pairs / split).to_pylist() for split in ("train", "heldout"))
    assert len(heldout) / 1200 == pytest.approx(share, rel=0.2)
    assert f"held out {len(heldout)} of 1,200 pairs" in caplog.text
    assert {text for row in train for text in (*row["context"], row["target"])}.isdisjoint(
        row["target"] for row in heldout
    )


@pytest.mark.parametrize("shards", [1, 7])
def test_deduplicating_a_block_at_a_time_equals_deduplicating_all_at_once(shards, tmp_path, monkeypatch):
    monkeypatch.setattr(deduplication, "BLOCK_BYTES", 1024)
    chance, long = random.Random(shards), invented_sentences(random.Random(1), 2000)
    texts = [long, long[:700], *(invented_sentences(chance, 12) for _ in range(80))]
    texts += [*texts[2:9], *(text[1:] for text in texts[9:20])]
    chance.shuffle(texts)
    documents = [(int(document_id("".join(text)), 16), letters("".join(text))) for text in texts]
    parts = {f"books-{number:05}-0000": documents[number::shards] for number in range(shards)}
    for name, part in parts.items():
        files.write_bytes(deduplication.summary_url(tmp_path, name), b"".join(map(np.ndarray.tobytes, summarise(part))))
    found_originals, _ = deduplication.deduplicate(
        tmp_path, {name: len(part) for name, part in parts.items()}, PairsSettings(heldout=0.2)
    )

    records, sketches = summarise(document for part in parts.values() for document in part)
    expected, originals = find_duplicates(records, sketches, PairsSettings().similarity)
    assert found_originals.tolist() == originals[expected != DocumentStatus.TRAIN].tolist()
    assert set(found_originals) <= set(records["id"][expected == DocumentStatus.TRAIN])
    assert np.bincount(expected).tolist() == [81, 0, 7, 12]
    statuses = np.frombuffer(files.read_bytes(deduplication.statuses_url(tmp_path)), np.uint8)
    assert np.where(statuses == DocumentStatus.HELDOUT, DocumentStatus.TRAIN, statuses).tolist() == expected.tolist()
    kept, heldout = (
        records["letters"][chosen].sum()
        for chosen in (expected == DocumentStatus.TRAIN, statuses == DocumentStatus.HELDOUT)
    )
    assert heldout / kept == pytest.approx(0.2, abs=0.01)


def test_a_finished_shard_is_freed_without_a_garbage_collection():
    shard = weakref.ref(_PairsShard("books-00000-0000", PairsSettings(), LeakFinder(""), []))
    assert shard() is None
