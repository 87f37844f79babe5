"""Splits one corpus file into sentences, without Beam."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pipelines.books.stage import BOOKS
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member, ReadOptions
from pipelines.reading.corpus_tables import first_values
from pipelines.reading.formats import TABLE_LAYOUTS
from pipelines.reading.slices import Slice
from pipelines.reading.truncation import check_not_truncated
from pipelines.segmenting.corpus_files import data_members
from pipelines.segmenting.documents import Corpus
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings
from pipelines.wikipedia.stage import WIKIPEDIA

BUILT_IN = {corpus.name: corpus for corpus in (WIKIPEDIA, BOOKS)}


def declared_corpus(name: str, settings: CorpusSettings) -> Corpus:
    return replace(WIKIPEDIA if settings.kind == "wikipedia" else BOOKS, name=name, settings=settings)


def sentences_in(
    url: str,
    size: int,
    splitter: str = "fast",
    funnel: Funnel | None = None,
    corpus: Corpus | None = None,
    built_in: Mapping[str, Corpus] = BUILT_IN,
) -> Iterator[str]:
    """Yields the file's sentences.

    If `corpus` is None, the file (or each file in an archive) is read as Wikipedia or as books, based on its format.
    """
    funnel = funnel or Funnel()
    options = (corpus or built_in[kind_of(url, size)]).read_options
    check_not_truncated(url, size, options)
    with data_members(Slice(url, size, 0, size), options, funnel) as members:
        for member in members:
            read_as = corpus or built_in[corpus_like(member).name]
            for _, passages in read_as.documents(member, load_splitter(splitter), funnel):
                for passage in passages:
                    yield from passage


def kind_of(url: str, size: int) -> str:
    """Returns the name of the built-in corpus that matches the file. Does not check that the file is complete."""
    with data_members(Slice(url, size, 0, size), ReadOptions(allow_truncated=True), Funnel()) as members:
        return next((corpus_like(member).name for member in members), BOOKS.name)


def corpus_like(member: Member) -> Corpus:
    """Returns `WIKIPEDIA` for a dump, an extract or a table of Wikipedia articles, and `BOOKS` for anything else."""
    if member.layout in TABLE_LAYOUTS:
        url, title = first_values(member, "url", "title")
        is_from_elsewhere = url is None or ("." in url and "wiki" not in url)
        return BOOKS if title is None or is_from_elsewhere else WIKIPEDIA
    return WIKIPEDIA if member.layout in WIKIPEDIA.readers else BOOKS
