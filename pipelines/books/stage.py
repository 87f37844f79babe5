"""Implements the `segment` stage for corpora of the kind `books`, which covers any prose other than Wikipedia."""

from common.job import Counts, Job
from pipelines.books.readers import read_binary, read_epub, read_html, read_table, read_text
from pipelines.segmenting import stage
from pipelines.segmenting.documents import Corpus
from pipelines.segmenting.markers import HOLE


def drop_reason(text: str) -> str | None:
    """Returns the reason to drop a sentence, or None. `HOLE` replaces a byte that could not be decoded."""
    if HOLE in text:
        return "undecodable"
    return "web address" if "://" in text or " www." in text else None


BOOKS = Corpus(
    "books",
    {"text": read_text, "epub": read_epub, "html": read_html, "binary": read_binary, "xml": read_binary},
    read_table,
    drop_reason,
    expected="a book or a corpus of books",
)


def check(job: Job) -> None:
    stage.check(job, BOOKS)


def segment(job: Job) -> Counts:
    return stage.segment(job, BOOKS)
