import bz2
import gzip
import io
import json
import lzma
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from pipelines.books.stage import BOOKS
from pipelines.funnel import Drops, Funnel
from pipelines.reading import bz2_blocks, limits, streams
from pipelines.reading.containers import DEFAULT_OPTIONS
from pipelines.reading.formats import is_auxiliary_file, is_system_file
from pipelines.reading.slices import opened, plan
from pipelines.reading.truncation import check_not_truncated
from pipelines.segmenting.splitters import load_splitter
from pipelines.wikipedia.stage import WIKIPEDIA
from tests.helpers import dump, invented_sentences, page
from tests.pipelines.helpers import multistream, parquet, tar, zipped

SENTENCES = invented_sentences(random.Random(0), 60)
DUMP = dump(*map(page, SENTENCES))
ROWS = "".join(json.dumps({"id": "1", "url": "u", "title": "T", "text": text}) + "\n" for text in SENTENCES).encode()
EXTRACT = "".join(f'<doc id="1" title="T">\nT\n\nEarly life.\n{text}\n</doc>\n' for text in SENTENCES).encode()
WIKITEXTS = [(0, f"{text}<ref>A note.</ref>") for text in SENTENCES] + [(1, "A talk page."), (0, "#REDIRECT [[T]]")]
CIRRUS = "".join(
    f'{{"index": {{"_id": "1"}}}}\n{json.dumps({"namespace": space, "text": "Plain.", "source_text": text})}\n'
    for space, text in WIKITEXTS
).encode()
ENTERPRISE = "".join(
    json.dumps({"name": "T", "namespace": {"identifier": space}, "article_body": {"wikitext": text}}) + "\n"
    for space, text in WIKITEXTS
).encode()


FORMS = {
    "plain": DUMP,
    "bz2": bz2.compress(DUMP),
    "multistream": multistream(DUMP, 700),
    "gzip": gzip.compress(DUMP),
    "xz": lzma.compress(DUMP),
    "zstd": pa.compress(DUMP, "zstd", asbytes=True),
    "UTF-16": DUMP.decode().encode("utf-16"),
    "tar.gz": gzip.compress(tar(a=bz2.compress(DUMP), README=b"Not a dump.")),
    "zip": zipped(a=DUMP, **{"__MACOSX/._a": b"\0"}),
    "WikiExtractor": EXTRACT,
    "JSON Lines": ROWS,
    "CirrusSearch": CIRRUS,
    "Enterprise": ENTERPRISE,
    "Parquet": parquet(
        url=["u"] * 60, title=["T"] * 60, text=[f"{text}\n\nReferences\n\nA note is here." for text in SENTENCES]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_wikipedia_gives_the_same_sentences(read, form):
    assert read(FORMS[form]) == SENTENCES


def test_holes_that_another_extractor_left_are_dropped(read):
    text = "Ode () is a town. It is  from the sea. Its area is formula_1 now. It has a school."
    assert read(json.dumps({"url": "u", "title": "Ode", "text": text})) == ["It has a school."]


def documents(corpus, path, slice_bytes):
    items = plan([{"url": str(path), "size": path.stat().st_size, "digest": ""}], slice_bytes)
    found = []
    for part in (part for item in items for part in item):
        with opened(part) as members:
            found += [
                passages
                for member in members
                for _, passages in corpus.documents(member, load_splitter("fast"), Funnel())
            ]
    return found, len(items)


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.sampled_from([DUMP, ROWS, EXTRACT, CIRRUS]),
    st.sampled_from([0, 97, 700]),
    st.integers(150, 2000),
    st.integers(7, 500),
)
def test_slicing_changes_nothing(tmp_path_factory, content, stream_bytes, slice_bytes, chunk):
    path = tmp_path_factory.mktemp("sliced") / "corpus"
    path.write_bytes(multistream(content, stream_bytes) if stream_bytes else content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK", chunk)
        found, items = documents(WIKIPEDIA, path, slice_bytes)
    assert items > 1
    assert found == [[[sentence]] for sentence in SENTENCES]


@pytest.fixture(scope="module")
def long_stream():
    """Sentences, and a bz2 dump of them in several blocks."""
    sentences = invented_sentences(random.Random(2), 5000)
    return sentences, bz2.compress(dump(*map(page, sentences)), compresslevel=1)


@pytest.mark.slow
@pytest.mark.parametrize("slice_bytes", [9_000, 100_000])
@pytest.mark.parametrize("after", [b"", bz2.compress(b"\n")], ids=["alone", "with a short stream"])
def test_one_long_bz2_stream_is_shared_by_its_blocks(tmp_path, monkeypatch, long_stream, slice_bytes, after):
    sentences, packed = long_stream
    monkeypatch.setattr("pipelines.reading.bz2_blocks.CHUNK", 5003)
    (tmp_path / "dump").write_bytes(packed + after)
    found, items = documents(WIKIPEDIA, tmp_path / "dump", slice_bytes)
    assert items > 1
    assert found == [[[sentence]] for sentence in sentences]


@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
def test_a_damaged_or_cut_block_is_not_passed_over(tmp_path, long_stream, share):
    _, packed = long_stream
    place = int(share * len(packed))
    for damaged in (packed[:place], packed[:place] + bytes(9) + packed[place + 9 :]):
        (tmp_path / "dump").write_bytes(damaged)
        with pytest.raises(InputError, match="incomplete or damaged"):
            documents(WIKIPEDIA, tmp_path / "dump", 40_000)


def test_a_books_row_with_a_url_is_no_article(read):
    row = {"title": "Fog", "url": "http://example.org/1", "text": "It came down\nearly. They waited."}
    assert read(json.dumps(row)) == read(parquet(**{name: [value] for name, value in row.items()}))
    assert read(json.dumps(row)) == ["It came down early.", "They waited."]


@pytest.mark.slow
@pytest.mark.parametrize("as_json", [False, True])
def test_a_corpus_without_book_boundaries_is_cut_by_content(tmp_path, monkeypatch, as_json):
    monkeypatch.setattr(limits, "MAX_BOOK_BYTES", 1000)
    sentences = [sentence.lower() for sentence in invented_sentences(random.Random(1), 3000)]
    lines = [sentence.replace(".", " .") for sentence in sentences]
    path = tmp_path / "books"
    path.write_text("\n".join(json.dumps({"text": line}) if as_json else line for line in lines))
    whole, _ = documents(BOOKS, path, 10**9)
    assert len(whole) > 4
    assert [sentence for (passage,) in whole for sentence in passage] == sentences
    for slice_bytes in (3_000, 50_000):
        assert documents(BOOKS, path, slice_bytes) == (whole, -(-path.stat().st_size // slice_bytes))


@pytest.mark.parametrize(
    "form",
    ["plain", "bz2", "multistream", "gzip", "xz", "zstd", "tar.gz", "zip", "WikiExtractor", "JSON Lines", "Parquet"],
)
def test_a_cut_file_is_named_as_incomplete(read, form):
    with pytest.raises(InputError, match=r"corpus.* (in|is )complete"):
        read(FORMS[form][: len(FORMS[form]) * 2 // 3])


@pytest.mark.parametrize("form", ["plain", "bz2", "multistream"])
def test_a_cut_dump_is_known_from_its_end(tmp_path, form):
    path = tmp_path / "dump"
    check_not_truncated(str(path), path.write_bytes(FORMS[form]), DEFAULT_OPTIONS)
    with pytest.raises(InputError, match="incomplete"):
        check_not_truncated(str(path), path.write_bytes(FORMS[form][:-30]), DEFAULT_OPTIONS)


def test_a_page_past_the_limit_is_counted_and_skipped(read):
    funnel = Funnel()
    assert read(dump(page("It rose."), page("x" * limits.MAX_RECORD_BYTES), page("It fell.")), funnel) == [
        "It rose.",
        "It fell.",
    ]
    assert funnel.dropped["documents"] == {"too large": 1}


def test_entities_are_never_expanded(read, tmp_path):
    (tmp_path / "private").write_text("A private sentence.")
    doctype = f'<!DOCTYPE m [<!ENTITY a "ha"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "file://{tmp_path}/private">]>'
    pages = [page("X").replace("X", entity) for entity in ("&b;", "&c;")]
    funnel = Funnel()
    assert read(doctype.encode() + dump(*pages, page("It fell.")), funnel) == ["It fell."]
    assert funnel.dropped["documents"] == {"malformed XML": 2}


def test_paths_in_archives_are_only_names(read, tmp_path):
    assert read(tar(**{"../out.txt": b"It rose.", f"{tmp_path}/abs.txt": b"It fell."})) == ["It rose.", "It fell."]
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]
    assert not (tmp_path.parent / "out.txt").exists()


@pytest.mark.slow
def test_endless_decompression_is_refused(read):
    with pytest.raises(InputError, match="decompresses to more than"):
        read(gzip.compress(b"<mediawiki>") + gzip.compress(b" " * 2**24) * 17)
    nested = DUMP
    for _ in range(limits.MAX_NESTING + 1):
        nested = gzip.compress(nested)
    with pytest.raises(InputError, match="nested layers of compression"):
        read(nested)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(sorted(FORMS)), st.randoms(use_true_random=False))
def test_damaged_bytes_give_sentences_or_a_clear_error(read, form, random):
    data = bytearray(FORMS[form])
    for _ in range(3):
        data[random.randrange(len(data))] = random.randrange(256)
    try:
        outcome = read(bytes(data))
    except InputError as error:
        outcome = [str(error)] * ("corpus" in str(error)) or None
    assert isinstance(outcome, list)


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress, gzip.compress])
def test_a_damaged_later_stream_is_not_taken_for_the_end(read, compress):
    damaged = bytearray(compress(b"It is lost.\n"))
    damaged[len(damaged) // 2] ^= 0xFF
    assert read(compress(b"It is here.\n") + compress(b"It is too.\n")) == ["It is here.", "It is too."]
    with pytest.raises(InputError, match="incomplete or damaged"):
        read(compress(b"It is here.\n") + damaged)


def test_ignored_files():
    def is_ignored(name, size=0):
        return is_system_file(name) or is_auxiliary_file(name, size)

    ignored = [".DS_Store", "a/._b.txt", "__MACOSX/a.txt", "README.md", "x-multistream-index1.txt-p1p4.bz2", "~$a.xlsx"]
    assert all(map(is_ignored, ignored))
    assert not any(map(is_ignored, ["./a.txt", "../a.txt", "x-multistream1.xml-p1p4.bz2", "readme-a-novel.txt"]))
    assert not any(map(is_ignored, ["the-index.txt", "License.txt", "README.epub", ".45 Calibre.txt"]))
    assert not is_ignored("readme.txt", size=300_000)


def test_a_slice_that_ends_between_pages_does_not_decompress_the_next_stream():
    first = bz2.compress(b"<page>one</page>\n")
    file = io.BytesIO(first + b"BZh91AY&SY, and then what no decompressor would take")
    stream = bz2_blocks.bz2_slice("dump", file, (0, len(first)), False, lambda chunks: chunks)
    assert list(streams.records(stream, b"<page", b"</page>", Drops())) == [b"<page>one</page>"]
