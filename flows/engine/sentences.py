"""`storycloze sentences`, as it prints them."""

from collections.abc import Callable, Iterator

from common.errors import InputError
from flows.config.file_search import find_files, readme_notice
from flows.config.load import nearest
from flows.config.schema import Settings, rows_of
from pipelines.funnel import Funnel, dropped_documents, loss_warnings, what_was_dropped
from pipelines.preview import declared_corpus, sentences_in
from pipelines.reading.slices import unclosed_dump_warning
from pipelines.segmenting.documents import Corpus
from pipelines.settings import CorpusSettings


def sentences_of(
    locations: list[str], corpus_name: str | None, settings: Settings, log: Callable[[str], None]
) -> Iterator[str]:
    corpus = named_corpus(corpus_name, settings) if corpus_name else None
    for location in locations:
        for url, info in find_files(location, "Check the path.", lambda url: log(readme_notice([url]))).items():
            funnel = Funnel()
            yield from sentences_in(url, info["size"] or 0, settings["segment.splitter"], funnel, corpus)
            if info["size"] and (warning := unclosed_dump_warning(url, info["size"])):
                log(f"{warning}.")
            for guess in funnel.rows_taken_for:
                log(f"{url}: took its rows for {guess}.")
            if not funnel.kept:
                log(f"{url} gave no sentences (dropped: {what_was_dropped(funnel.counts())}).")
            elif dropped := dropped_documents(funnel.counts()):
                log(f"{url}: kept {funnel.kept['documents']:,} documents, and dropped {dropped}.")
            for warning in loss_warnings(funnel.losses) if funnel.kept else ():
                log(f"{warning} (dropped: {what_was_dropped(funnel.counts())}).")


def named_corpus(name: str, settings: Settings) -> Corpus:
    rows = rows_of(settings, "corpora")
    if name not in rows:
        raise InputError(f"There is no corpus {name!r}. Did you mean {nearest(name, rows)}? --config declares others.")
    return declared_corpus(name, CorpusSettings(**rows[name]))
