"""Splits one corpus file into sentences, without Beam."""

from collections.abc import Iterator
from dataclasses import replace

from pipelines.books.stage import BOOKS
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.corpus_tables import first_values
from pipelines.reading.formats import TABLE_LAYOUTS
from pipelines.reading.slices import Slice, opened
from pipelines.segmenting.documents import Corpus
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings
from pipelines.wikipedia.stage import WIKIPEDIA


def declared_corpus(name: str, settings: CorpusSettings) -> Corpus:
    return replace(WIKIPEDIA if settings.kind == "wikipedia" else BOOKS, name=name, settings=settings)


def sentences_in(
    url: str, size: int, splitter: str = "fast", funnel: Funnel | None = None, corpus: Corpus | None = None
) -> Iterator[str]:
    """Yields the file's sentences. If no corpus is given, the file's layout decides which kind it is."""
    with opened(Slice(url, size, 0, size)) as members:
        for member in members:
            read_as = corpus or corpus_like(member)
            for _, passages in read_as.documents(member, load_splitter(splitter), funnel or Funnel()):
                for passage in passages:
                    yield from passage


def corpus_like(member: Member) -> Corpus:
    if member.layout in TABLE_LAYOUTS:
        url, title = first_values(member, "url", "title")
        is_from_elsewhere = url is None or ("." in url and "wiki" not in url)
        return BOOKS if title is None or is_from_elsewhere else WIKIPEDIA
    return WIKIPEDIA if member.layout in WIKIPEDIA.readers else BOOKS
