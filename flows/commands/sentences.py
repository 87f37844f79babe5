"""`storycloze sentences`: yields the cleaned sentences of any files, without building a stage."""

from collections.abc import Iterator
from contextlib import suppress

from common.errors import InputError
from common.events import Log
from common.plurals import counted
from flows.commands.filtered_corpus import LoadedFilters
from flows.config.file_search import FileInfos, NoDataError, find_files
from flows.config.load import nearest
from flows.config.schema import Settings, rows_of, section_of
from pipelines.funnel import (
    Funnel,
    dropped_documents,
    encoding_notices,
    loss_warnings,
    skipped_files_notice,
    what_was_dropped,
)
from pipelines.preview import BUILT_IN, declared_corpus, kind_of, sentences_in
from pipelines.reading.formats import is_auxiliary_file
from pipelines.segmenting.documents import Corpus
from pipelines.settings import CorpusSettings, SegmentSettings


def sentences_of(locations: list[str], corpus_name: str | None, settings: Settings, log: Log) -> Iterator[str]:
    with LoadedFilters(settings) as filters:
        yield from _filtered_sentences(locations, corpus_name, settings, filters, log)
        filters.report(log)


def _filtered_sentences(
    locations: list[str], corpus_name: str | None, settings: Settings, filters: LoadedFilters, log: Log
) -> Iterator[str]:
    corpus = filters.wrap(named_corpus(corpus_name, settings)) if corpus_name else None
    built_in = {name: filters.wrap(named_corpus(name, settings)) for name in BUILT_IN}
    splitter = section_of(settings, "segment", SegmentSettings).splitter
    for data_files in find_data_files(locations, log).values():
        for url, info in data_files.items():
            size = info["size"] or 0
            funnel = Funnel()
            yield from sentences_in(url, size, splitter, funnel, corpus, built_in)
            if funnel.encodings:
                for notice in encoding_notices(funnel.encodings, corpus_name or kind_of(url, size)):
                    log(f"{notice}.")
            _log_outcome(url, funnel, log)


def find_data_files(locations: list[str], log: Log) -> dict[str, FileInfos]:
    """Returns the data files of each location that has any, and logs the names of the other files.

    If there are several locations, files such as a README are skipped, as they are within a folder. Such a list
    usually comes from a shell wildcard, such as `books/*`.
    """
    by_location: dict[str, FileInfos] = {}
    skipped: list[str] = []
    for location in locations:
        with suppress(NoDataError):
            by_location[location] = find_files(location, "Check the path.", skipped.append)
    if len(locations) > 1:
        for location, data_files in list(by_location.items()):
            if all(is_auxiliary_file(url, info["size"] or 0) for url, info in data_files.items()):
                skipped.extend(by_location.pop(location))
    if not by_location:
        raise InputError(f"There is no data in {', '.join(locations)}. The files were {skipped_files_notice(skipped)}.")
    if skipped:
        log(f"{skipped_files_notice(skipped)}.")
    return by_location


def _log_outcome(url: str, funnel: Funnel, log: Log) -> None:
    if funnel.skipped:
        log(f"{skipped_files_notice(funnel.skipped)}.")
    for guess in funnel.rows_taken_for:
        log(f"{url}: treated its rows as {guess}.")
    if not funnel.kept:
        log(f"{url} gave no sentences (dropped: {what_was_dropped(funnel.counts())}).")
        return
    if dropped := dropped_documents(funnel.counts()):
        log(f"{url}: kept {counted(funnel.kept['documents'], 'documents')}, and dropped {dropped}.")
    for warning in loss_warnings(funnel.losses):
        log(f"{warning} (dropped: {what_was_dropped(funnel.counts())}).")


def named_corpus(name: str, settings: Settings) -> Corpus:
    rows = rows_of(settings, "corpora")
    if name not in rows:
        raise InputError(
            f"There is no corpus {name!r}. Did you mean {nearest(name, rows)}? To declare a new corpus, use --config."
        )
    return declared_corpus(name, CorpusSettings(**rows[name]))
