"""A corpus file that is not UTF-8 is named with the encoding that was taken, and a setting overrides that encoding."""

import gzip
import json

import pytest

from common.errors import InputError
from tests.helpers import artifact, build, dump, page
from tests.pipelines.helpers import zipped

SENTENCE = "The café in Besançon was shut."
POLISH = "The train to Łódź was late."
LAYOUTS = {
    "text": lambda text: text,
    "tokenised": lambda text: text.replace(".", " .\n"),
    "HTML": lambda text: f"<html><p>{text}</p></html>",
    "CSV": lambda text: f"id,text\n1,{text}\n",
    "JSON Lines": lambda text: json.dumps({"text": text}, ensure_ascii=False),
    "JSON": lambda text: json.dumps([{"text": text}], ensure_ascii=False),
    "dump": lambda text: dump(page(text)).decode(),
    "WikiExtractor": lambda text: f'<doc id="1" title="T">\nT\n{text}\n</doc>\n',
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
def test_a_file_is_named_unless_it_is_utf_8(printed, tmp_path, layout, encoding):
    (tmp_path / "old").write_bytes(LAYOUTS[layout](SENTENCE).encode(encoding))
    sentences, log = printed(tmp_path)
    assert sentences == [SENTENCE]
    if encoding.startswith("utf-8"):
        assert "UTF-8" not in log
    else:
        assert f"read as {encoding}: {tmp_path}/old" in log


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["iso-8859-2", "utf-16-be"])
def test_the_setting_overrides_the_encoding_and_spares_utf_8_files(printed, tmp_path, layout, encoding):
    (tmp_path / "new").write_bytes(LAYOUTS[layout](POLISH).encode())
    (tmp_path / "old").write_bytes(gzip.compress(LAYOUTS[layout](POLISH).encode(encoding)))
    corpus = "wikipedia" if layout in ("dump", "WikiExtractor") else "books"
    sentences, log = printed(tmp_path, set=[f"corpora.{corpus}.encoding={encoding}"], corpus=corpus)
    assert sentences == [POLISH, POLISH]
    assert f"read as {encoding}: {tmp_path}/old" in log
    assert f"{tmp_path}/new." not in log


def test_a_file_in_an_unrecognised_encoding_is_named(printed, tmp_path):
    (tmp_path / "old").write_bytes("Herr Müller came in.".encode("cp850"))
    assert "corpora.books.encoding" in printed(tmp_path)[1]
    assert printed(tmp_path, set=["corpora.books.encoding=cp850"])[0] == ["Herr Müller came in."]


@pytest.mark.parametrize("encoding", ["latin-one", "base64"])
def test_an_unknown_encoding_is_rejected(printed, tmp_path, encoding):
    (tmp_path / "book").write_text(SENTENCE)
    with pytest.raises(InputError, match=f"corpora.books.encoding.*{encoding}"):
        printed(tmp_path, set=[f"corpora.books.encoding={encoding}"])


@pytest.mark.slow
def test_a_run_names_each_file_and_records_its_encoding(data, empty_store, in_process, caplog):
    (data / "books/old.txt").write_bytes(POLISH.encode("cp1250"))
    (data / "books/more.zip").write_bytes(zipped(**{"wide.txt": SENTENCE.encode("utf-16")}))
    options, events = {"data": data, "set": ["corpora.books.encoding=cp1250"]}, []
    build(empty_store, "segment-books", events=events, **options)
    assert "read as cp1250: old.txt" in str(events) + caplog.text
    counts = artifact(empty_store, "segment-books", **options).manifest.counts
    assert counts["encodings"] == {"old.txt": {"cp1250": 1}, "more.zip:wide.txt": {"utf-16": 1}}
