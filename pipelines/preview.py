"""The sentences of one corpus file or story, without Beam."""

from collections.abc import Iterator

from common.text import plain
from pipelines.books.stage import BOOKS
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.rows import columns
from pipelines.reading.slices import Slice, opened
from pipelines.segmenting.splitters import load_splitter
from pipelines.wikipedia.stage import WIKIPEDIA


def sentences_in(url: str, size: int, splitter: str = "fast", funnel: Funnel | None = None) -> Iterator[str]:
    with opened(Slice(url, size, 0, size)) as members:
        for member in members:
            corpus = WIKIPEDIA if _is_wikipedia(member) else BOOKS
            for passages in corpus.documents(member, load_splitter(splitter), funnel or Funnel()):
                for passage in passages:
                    yield from passage


def split_story(text: str) -> list[str]:
    """Several lines are a sentence each; one line is split."""
    lines = list(filter(None, map(plain, text.splitlines())))
    return load_splitter("fast")(lines[0]) if len(lines) == 1 else lines


def _is_wikipedia(member: Member) -> bool:
    if member.layout in ("jsonl", "parquet"):
        return "url" in columns(member)
    return member.layout in WIKIPEDIA.readers
