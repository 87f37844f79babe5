import threading
import uuid
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest

from common import files
from common.errors import InputError
from model.bpe import sample_targets, train_sentencepiece
from model.data import chains
from model.data.chains import ChainStream, PairSource
from model.data.loader import Loader
from model.settings import BpeSettings, TrainSettings
from pipelines.pairs import chains as writing


@pytest.fixture
def source(monkeypatch):
    """Makes a source of many small shards and row groups, in a store that is not a disk."""
    monkeypatch.setattr(writing, "ROW_GROUP_SENTENCES", 6)
    monkeypatch.setattr(chains, "OPEN_SHARDS", 3)
    monkeypatch.setattr(chains, "BUFFER_ROW_GROUPS", 4)
    root = f"memory://{uuid.uuid4().hex}"

    def source(name, shards=7, length=3):
        urls = []
        for shard in range(shards):
            writer = writing.PairWriter(name, lambda sentence: not sentence.endswith(" 1"))
            for chain in range(6):
                writer.add(f"{shard}.{chain // 2}", chain % 2, [f"{shard} {chain} {i}" for i in range(length)])
            urls += writer.write(f"{root}/{name}-{shard}.parquet")
        return PairSource(name, urls, shards * 6 * (length - 1), shards * 6)

    yield source
    files.remove(root)


def test_each_epoch_has_every_chain_once_in_a_new_order_across_shards(source):
    drawn = list(islice(ChainStream(source("books"), 0), 84))
    expected = [
        ([f"{s} {c} 0", f"{s} {c} 1"], [(0, f"{s} {c} 0"), (2, f"{s} {c} 2")]) for s in range(7) for c in range(6)
    ]
    assert sorted(drawn[:42]) == sorted(drawn[42:]) == expected
    assert drawn[:42] != drawn[42:]
    assert len({chain.context[0][0] for chain in drawn[:6]}) > 1


def test_a_stream_resumes_from_any_position(source):
    books = source("books")
    stream = ChainStream(books, 0)
    drawn = [(next(stream), stream.position) for _ in range(60)]
    for index, (_, position) in enumerate(drawn[:50]):
        assert list(islice(ChainStream(books, 0, position), 9)) == [chain for chain, _ in drawn[index + 1 :][:9]]


def test_the_first_chain_reads_one_pool_not_the_corpus(source, monkeypatch):
    books, opened, open_binary = source("books", shards=60), set(), files.open_binary
    monkeypatch.setattr(files, "open_binary", lambda url: opened.add(url) or open_binary(url))
    next(ChainStream(books, 0))
    assert len(opened) == 3


def test_sources_mix_by_size_times_weight(source, batcher):
    weights = [(source("books", 2, length=3), 3.0), (source("wikipedia", 2, length=4), 1.0)]
    with closing(Loader(weights, batcher, TrainSettings(batch_pairs=1000))) as loader:
        lengths = Counter(len(chain.context) for chain in next(loader).chains)
    assert lengths[2] / lengths.total() == pytest.approx(0.75, abs=0.06)


def test_the_bpe_sample_is_bounded_and_has_no_repeats(source):
    sources = [source("books", 6), source("wikipedia", 2, length=3)]
    assert len(list(sample_targets(sources, 20, 0))) == 20
    assert len(set(sample_targets(sources[:1], 10**6, 0))) == len(list(sample_targets(sources[:1], 10**6, 0))) == 72


def test_a_vocabulary_too_large_for_the_text():
    with pytest.raises(InputError, match=r"too large.*Set bpe.vocab_size to \d+ or less"):
        train_sentencepiece(["A very small text."], BpeSettings(vocab_size=5000))


def test_a_buckets_shards_are_read_concurrently(source, monkeypatch):
    books, open_binary, together = source("books", shards=3), files.open_binary, threading.Barrier(3)

    def open_with_the_others(url):
        if opened.get(url) is None:
            opened[url] = together.wait(10)
        return open_binary(url)

    expected, opened = list(islice(ChainStream(books, 0), 18)), {}
    monkeypatch.setattr(files, "max_readers", lambda url: 8)
    monkeypatch.setattr(files, "open_binary", open_with_the_others)
    assert list(islice(ChainStream(books, 0), 18)) == expected
