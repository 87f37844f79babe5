"""Filters in the `pairs` and `sentences` stages."""

import os
import random
import subprocess
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

from common.errors import InputError
from flows.commands.clean_text import write_clean_text
from flows.config.request import Request
from flows.report.dropped import read_dropped_text
from tests.helpers import artifact, build, contents, folder, invented_sentences, pending

pytestmark = pytest.mark.slow

RANDOM = random.Random(0)
BOOKS = [invented_sentences(RANDOM, 40) for _ in range(3)]
BLOCKED = "The walrus sat down on the ice."
# Part of a case in the sample. Neither sentence is a leak without the other.
LEAK = ["Kim wanted to see the sunrise.", "She got up while it was still dark."]
CODE = """
from reading import blocked_words

def keep(text):
    return not any(word in text for word in blocked_words())
"""
FILTERS = [
    "filters.blocked.function=mine.py:keep",
    "filters.blocked.files=block.txt",
    "filters.dull.function=regex",
    "filters.dull.level=document",
    "filters.dull.options.pattern=Nothing happened",
]
SETTINGS = [*FILTERS, "data.wikipedia=none", "data.books=books", "pairs.heldout=0", "segment.slice_megabytes=0.002"]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "project/books").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("mine.py").write_text(CODE)
    Path("reading.py").write_text("def blocked_words():\n    return open('block.txt').read().split()")
    Path("block.txt").write_text("walrus sunrise")
    for number, inserted in enumerate([[BLOCKED], LEAK, ["Nothing happened at all."]]):
        Path(f"books/{number}.txt").write_text(" ".join([*BOOKS[number][:20], *inserted, *BOOKS[number][20:]]))


def test_drops_end_chains_are_counted_and_hide_no_leak():
    build("store", "pairs", set=SETTINGS)
    pairs = folder("store", "pairs", set=SETTINGS)
    runs = [BOOKS[0][:20], BOOKS[0][20:], BOOKS[1][:18], BOOKS[1][22:]]
    rows = pq.read_table(pairs / "train").to_pylist()
    assert sorted(row["target"] for row in rows) == sorted(sentence for run in runs for sentence in run)
    assert all(any(" ".join([*row["context"], row["target"]]) in " ".join(run) for run in runs) for row in rows)
    dropped = artifact("store", "pairs", set=SETTINGS).manifest.counts["sources"]["books"]["dropped"]
    assert dropped == {"documents": {"dull": 1}, "sentences": {"blocked": 1, "cloze leak": 6, "dull": 41}}
    documents = pq.read_table(pairs / "documents.parquet").sort_by("file")
    assert documents["reason"].to_pylist() == [None, None, "dull"]
    examples = [example for example in read_dropped_text(str(pairs)) if example["reason"] == "blocked"]
    assert [(example["text"], example["file"]) for example in examples] == [(BLOCKED, "0.txt")]

    Path("block.txt").write_text("The")
    assert pending("store", "pairs", set=SETTINGS) == {"pairs": "files/block.txt changed"}
    with pytest.raises(InputError, match=r"leave no text: dull dropped 41 sentences, and blocked dropped"):
        build("store", "pairs", set=SETTINGS)


def test_dask_workers_in_another_folder_give_the_same_bytes(tmp_path):
    build("direct", "pairs", set=SETTINGS)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=2", "--no-nanny", "--no-dashboard"]
        with subprocess.Popen(command, cwd=tmp_path) as worker:
            try:
                client.wait_for_workers(1, timeout=120)
                assert list(client.run(os.getcwd).values()) == [str(tmp_path)]
                options = [f"--dask_client_address={cluster.scheduler_address}"]
                build("dask", "pairs", set=SETTINGS, runner="DaskRunner", beam_options=options)
            finally:
                worker.kill()
    assert contents("dask", "pairs", set=SETTINGS) == contents("direct", "pairs", set=SETTINGS)


def test_written_and_printed_sentences_are_filtered_alike(printed):
    write_clean_text(Request(set=[*FILTERS, "pairs.heldout=0"]), ["books"], None, "out", print)
    rows = pq.read_table("out").sort_by("file").to_pylist()
    sentences, log = printed("books", set=FILTERS)
    assert [row["text"] for row in rows] == sentences == [*BOOKS[0], *BOOKS[1][:20], LEAK[1], *BOOKS[1][20:]]
    assert [row["passage"] for row in rows[:40]] == [0] * 20 + [1] * 20
    assert "blocked dropped 2 sentences" in log


def test_a_url_gets_the_filters_of_the_corpus_that_it_is_read_as():
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/books/0.txt"
        written = write_clean_text(Request(set=[*FILTERS, "filters.blocked.corpora=books"]), [url], None, "out", print)
        server.shutdown()
    assert written == len(BOOKS[0])


def test_printing_reports_a_filter_that_is_unused_or_drops_everything(printed):
    _, log = printed("books", set=[*FILTERS, "filters.dull.corpora=wikipedia"])
    assert "dull was not applied" in log
    with pytest.raises(InputError, match="leave no text"):
        printed("books", set=[*FILTERS, "filters.dull.options.pattern=The"])
