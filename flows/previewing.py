"""`storycloze sentences`."""

from collections.abc import Callable, Iterator

from common.errors import InputError
from flows.configuration.file_search import find_files, paperwork_notice
from flows.configuration.sections import Settings, rows_of
from flows.configuration.settings import nearest
from pipelines.funnel import Funnel, dropped_documents, loss_warnings, what_was_dropped
from pipelines.preview import declared_corpus, sentences_in
from pipelines.segmenting.documents import Corpus
from pipelines.settings import CorpusSettings


def sentences_of(
    locations: list[str], corpus_name: str | None, settings: Settings, warn: Callable[[str], None]
) -> Iterator[str]:
    corpus = _corpus(corpus_name, settings) if corpus_name else None
    for location in locations:
        for url, info in find_files(location, "Check the path.", lambda url: warn(paperwork_notice([url]))).items():
            funnel = Funnel()
            yield from sentences_in(url, info["size"] or 0, settings["segment.splitter"], funnel, corpus)
            for guess in funnel.rows_taken_for:
                warn(f"{url}: took its rows for {guess}.")
            if not funnel.kept:
                warn(f"{url} gave no sentences (dropped: {what_was_dropped(funnel.counts())}).")
            elif dropped := dropped_documents(funnel.counts()):
                warn(f"{url}: kept {funnel.kept['documents']:,} documents, and dropped {dropped}.")
            for warning in loss_warnings(funnel.losses) if funnel.kept else ():
                warn(f"{warning} (dropped: {what_was_dropped(funnel.counts())}).")


def _corpus(name: str, settings: Settings) -> Corpus:
    rows = rows_of(settings, "corpora")
    if name not in rows:
        raise InputError(f"There is no corpus {name!r}. Did you mean {nearest(name, rows)}? --config declares others.")
    return declared_corpus(name, CorpusSettings(**rows[name]))
