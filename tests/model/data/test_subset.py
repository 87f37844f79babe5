from collections import Counter
from itertools import islice

import pytest

from model.data import chains
from model.data.chains import ChainStream, PairSource
from model.data.subset import subset_of
from pipelines.pairs import chains as writing

DOCUMENTS = 60


@pytest.fixture
def source(monkeypatch, tmp_path):
    """Returns a function that writes the same documents, of 3 chains with 2 pairs each, into some number of shards."""
    monkeypatch.setattr(writing, "ROW_GROUP_SENTENCES", 4)
    monkeypatch.setattr(chains, "OPEN_SHARDS", 3)
    monkeypatch.setattr(chains, "BUFFER_ROW_GROUPS", 4)

    def source(shards=5):
        writers = [writing.PairWriter("books") for _ in range(shards)]
        for document in range(DOCUMENTS):
            for chain in range(3):
                writers[document % shards].add(str(document), chain, [f"{document} {chain} {i}" for i in range(2)])
        urls = [writer.write(f"{tmp_path}/{shards}/books-{i}.parquet")[0] for i, writer in enumerate(writers)]
        return PairSource("books", urls, DOCUMENTS * 6, DOCUMENTS * 3)

    return source


def one_epoch(source, seed=0):
    """Returns how many chains each document has in one epoch."""
    return Counter(chain.context[0].split()[0] for chain in islice(ChainStream(source, seed), source.chains))


def test_an_epoch_has_whole_documents_and_the_sizes_are_exact(source):
    subset, documents = subset_of(source(), 0.4)
    seen = one_epoch(subset)
    assert set(seen.values()) == {3}
    assert (documents, subset.chains, subset.pairs) == (len(seen), 3 * len(seen), 6 * len(seen))
    assert 0.25 < documents / DOCUMENTS < 0.55


def test_a_smaller_fraction_is_a_subset_of_a_larger_one(source):
    small, medium, large = (set(one_epoch(subset_of(source(), fraction)[0])) for fraction in (0.1, 0.4, 0.8))
    assert set() < small < medium < large


def test_the_selection_depends_on_neither_the_seed_nor_the_shards(source):
    assert one_epoch(subset_of(source(1), 0.3)[0], seed=0) == one_epoch(subset_of(source(30), 0.3)[0], seed=7)


def test_a_stream_of_a_subset_resumes_from_any_position(source):
    subset, _ = subset_of(source(30), 0.15)
    stream = ChainStream(subset, 0)
    drawn = [(next(stream), stream.position) for _ in range(2 * subset.chains)]
    for index, (_, position) in enumerate(drawn[:-3]):
        assert list(islice(ChainStream(subset, 0, position), 3)) == [chain for chain, _ in drawn[index + 1 :][:3]]


def test_row_groups_without_a_selected_document_are_not_read(source, monkeypatch):
    subset, _ = subset_of(source(), 0.1)
    read_row_group = chains._read_row_group
    sizes = []

    def counting(*arguments, **options):
        found = read_row_group(*arguments, **options)
        sizes.append(len(found))
        return found

    monkeypatch.setattr(chains, "_read_row_group", counting)
    one_epoch(subset)
    assert min(sizes) > 0
