"""The `segment-NAME` stage of any corpus: slices of files in, shards of sentences out."""

import gc
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from common import files
from common.errors import InputError
from common.events import note
from common.job import FILE_NAMES, Counts, Job, RawFile
from common.parallel import for_each
from pipelines.beam.work import WorkItem, WorkResult, add_counts, run_work
from pipelines.file_names import file_names
from pipelines.funnel import (
    COUNTS_BY_FILE,
    Funnel,
    encoding_notices,
    loss_warnings,
    skipped_files_notice,
    what_was_dropped,
    what_was_written,
)
from pipelines.reading.encoding import replace_surrogates
from pipelines.reading.limits import MEGABYTE
from pipelines.reading.slices import Slice, plan
from pipelines.reading.truncation import check_ending
from pipelines.segmenting.corpus_files import data_members
from pipelines.segmenting.documents import Corpus, Splitter
from pipelines.segmenting.shards import Segment, document_id, text_of, write_segments
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings, SegmentSettings


def _declared_corpus(job: Job, base_corpus: Corpus) -> Corpus:
    ((name, settings),) = job.rows("corpora", CorpusSettings).items()
    return replace(base_corpus, name=name, settings=settings)


def check(job: Job, base_corpus: Corpus) -> None:
    if (splitter := job.section("segment", SegmentSettings).splitter) != "fast":
        load_splitter(splitter)
    corpus = _declared_corpus(job, base_corpus)
    found = job.data[corpus.name]
    for_each(partial(_check_file, corpus), found, max_workers=files.max_readers(found[0]["url"]))


def _check_file(corpus: Corpus, file: RawFile) -> None:
    url, size = file["url"], file["size"]
    check_ending(url, size, corpus.read_options)
    with data_members(Slice(url, size, 0, size), corpus.read_options, Funnel()) as members:
        if member := next(members, None):
            corpus.open(member, Funnel())


def segment(job: Job, base_corpus: Corpus) -> Counts:
    corpus, settings = _declared_corpus(job, base_corpus), job.section("segment", SegmentSettings)
    found = job.data[corpus.name]
    items = [
        WorkItem(f"{corpus.name}-{number:05}", sum(part.end - part.start for part in slices), slices)
        for number, slices in enumerate(plan(found, int(settings.slice_megabytes * MEGABYTE), corpus.read_options))
    ]
    work = partial(_segment_item, corpus, settings.splitter, job.output)
    counts = add_counts(run_work(job, f"Read, clean and split {corpus.name}", work, items))
    names = file_names(found)
    for key in filter(counts.get, COUNTS_BY_FILE):
        counts[key] = {_named(place, names): value for place, value in counts[key].items()}
    if skipped := counts.get("skipped"):
        note(skipped_files_notice(skipped))
    for notice in encoding_notices(counts.get("encodings", {}), corpus.name):
        note(notice)
    for warning in loss_warnings(counts.get("losses", {})):
        note(warning)
    for guess, count in counts.get("rows_taken_for", {}).items():
        note(f"took the rows of {count:,} file(s) for {guess}; corpora.{corpus.name}.rows can override that")
    if not counts["kept"]:
        others = f" or the {len(found) - 1:,} other file(s) of {corpus.name}" if found[1:] else ""
        raise InputError(
            f"No sentences were found in {found[0]['url']}{others} "
            f"(dropped: {what_was_dropped(counts)}). Point corpora.{corpus.name}.path at files with English prose."
        )
    note(what_was_written(counts))
    files.write_json(f"{job.output}/{FILE_NAMES}", names)
    return counts


def _named(place: str, names: list[dict[str, str]]) -> str:
    """Replaces the file's number with its name, keeping any member's name after the colon."""
    number, colon, member = place.partition(":")
    return names[int(number)]["name"] + colon + member


@cache
def _load_and_freeze(splitter: str) -> Splitter:
    """Loads the splitter, and spares the garbage collector the libraries' objects, which cost a tenth of the time."""
    loaded = load_splitter(splitter)
    gc.freeze()
    return loaded


def _segment_item(corpus: Corpus, splitter: str, output: str, item: WorkItem) -> WorkResult:
    funnel = Funnel()

    def segments_in(part: Slice) -> Iterator[Segment]:
        with data_members(part, corpus.read_options, funnel) as members:
            for member in members:
                within_archive = replace_surrogates(member.stream.name.removeprefix(part.url))
                for name, passages in corpus.documents(member, _load_and_freeze(splitter), funnel):
                    yield Segment(document_id(text_of(passages)), passages, name, part.file_number, within_archive)
        funnel.rename_file(part.url, str(part.file_number))  # No path may affect a work item's counts.

    segments = (segment for part in item.payload for segment in segments_in(part))
    return WorkResult(write_segments(f"{output}/{item.name}", segments), funnel.counts())
