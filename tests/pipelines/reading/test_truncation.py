"""A dump with no closing tag is rejected under any compression, unless `allow_truncated` is set."""

import bz2
import gzip
import lzma
import random

import fsspec
import pyarrow as pa
import pytest

from common.errors import InputError
from flows.commands.clean_text import write_clean_text
from flows.config.request import Request
from pipelines.funnel import Funnel
from pipelines.reading.containers import ReadOptions
from pipelines.reading.slices import Slice
from pipelines.segmenting.corpus_files import data_members
from tests.helpers import artifact, build, dump, invented_sentences, page
from tests.pipelines.helpers import multistream, tar, zipped

SENTENCES = invented_sentences(random.Random(0), 60)
DUMP = dump(*map(page, SENTENCES))
UNCLOSED = DUMP.removesuffix(b"</mediawiki>\n")
ALLOW = ["corpora.wikipedia.allow_truncated=true"]
REJECTION = r"dump\S* .*</mediawiki>.*corpora\.wikipedia\.allow_truncated"
PACKINGS = {
    "plain": bytes,
    "bz2": bz2.compress,
    "multistream": lambda data: multistream(data, len(DUMP) // 2 - 3),  # The closing tag spans two streams.
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "zip": lambda data: zipped(a=data),
    "tar of bz2": lambda data: tar(a=bz2.compress(DUMP[: DUMP.index(b"<page>")] + b"</mediawiki>"), b=data),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_sentences_rejects_it_unless_it_is_allowed(printed, tmp_path, packing):
    path, pack = tmp_path / "dump", PACKINGS[packing]
    path.write_bytes(pack(DUMP))
    assert printed(path)[0] == SENTENCES
    for cut, whole_pages in ((UNCLOSED, 60), (DUMP[:-5], 60), (UNCLOSED[:-20], 59), (b"<mediawiki>\n", 0)):
        path.write_bytes(pack(cut))
        with pytest.raises(InputError, match=REJECTION):
            printed(path)
        assert printed(path, set=ALLOW)[0] == SENTENCES[:whole_pages]


@pytest.mark.parametrize("packing", ["bz2", "gzip", "xz", "zstd"])
def test_a_cut_compressed_stream_is_read_up_to_the_cut_if_that_is_allowed(printed, tmp_path, packing):
    path, pack = tmp_path / "dump", PACKINGS[packing]
    path.write_bytes(pack(UNCLOSED + b" " * 2**17) + pack(DUMP)[:40])
    with pytest.raises(InputError, match="incomplete"):
        printed(path)
    assert printed(path, set=ALLOW)[0] == SENTENCES


@pytest.mark.parametrize("packing", ["plain", "bz2", "multistream"])
def test_the_last_slice_of_a_dump_rejects_it_without_the_preflight_check(tmp_path, packing):
    size = (tmp_path / "dump").write_bytes(PACKINGS[packing](UNCLOSED))
    last_slice = Slice(str(tmp_path / "dump"), size, size - 5, size, of_dump=True)
    with pytest.raises(InputError, match=REJECTION), data_members(last_slice, ReadOptions("wikipedia"), Funnel()):
        pass


def test_damage_is_rejected_even_if_truncation_is_allowed(printed, tmp_path):
    packed = bytearray(bz2.compress(DUMP))
    packed[len(packed) // 2] ^= 0xFF
    (tmp_path / "dump").write_bytes(packed)
    with pytest.raises(InputError, match="incomplete or damaged"):
        printed(tmp_path / "dump", set=ALLOW)


def test_pages_with_no_opening_tag_need_no_closing_tag(read):
    assert read(page("It rose.")) == ["It rose."]


@pytest.mark.parametrize("packing", ["plain", "bz2", "multistream"])
def test_a_run_rejects_it_before_any_stage_starts(tmp_path, empty_store, in_process, packing):
    (tmp_path / "dump").write_bytes(PACKINGS[packing](UNCLOSED))
    with pytest.raises(InputError, match=REJECTION):
        build(empty_store, "segment-wikipedia", set=[f"data.wikipedia={tmp_path}/dump"])
    assert not list(empty_store.glob("segment-*/*"))


@pytest.mark.slow
def test_a_run_reads_sliced_and_streamed_dumps_only_if_that_is_allowed(tmp_path, empty_store, in_process):
    (tmp_path / "dump.gz").write_bytes(gzip.compress(UNCLOSED))
    settings = [f"data.wikipedia={tmp_path}/dump*", "segment.slice_megabytes=0.003", "beam.workers=1"]
    with pytest.raises(InputError, match=REJECTION):
        build(empty_store, "segment-wikipedia", set=settings)
    (tmp_path / "dump.xml").write_bytes(UNCLOSED[:-20])
    (tmp_path / "dump.bz2").write_bytes(multistream(UNCLOSED, 700) + bz2.compress(DUMP)[:-99])
    build(empty_store, "segment-wikipedia", set=settings + ALLOW)
    counts = artifact(empty_store, "segment-wikipedia", set=settings + ALLOW).manifest.counts
    assert counts["kept"]["documents"] == 60 + 59 + 60
    assert counts["dropped"]["documents"] == {"truncated": 1}


@pytest.mark.slow
def test_the_setting_reaches_a_url_that_is_written_as_clean_text(tmp_path, in_process):
    fsspec.filesystem("memory").pipe("/dump", UNCLOSED)
    assert write_clean_text(Request(set=ALLOW), ["memory://dump"], None, str(tmp_path / "clean"), print) == 60
