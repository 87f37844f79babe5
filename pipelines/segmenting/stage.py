"""Implements the `segment-NAME` stage, which reads slices of a corpus's files and writes shards of sentences.

A *slice* is a byte range of a file. A Beam worker processes one *work item*, a list of slices, at a time.
"""

import gc
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from common import files
from common.errors import InputError
from common.events import note
from common.job import FILE_NAMES, Counts, Job, RawFile
from common.parallel import for_each
from common.plurals import counted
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
from pipelines.reading.limits import MEGABYTE
from pipelines.reading.slices import Slice, plan
from pipelines.reading.truncation import check_not_truncated
from pipelines.segmenting.corpus_files import data_members
from pipelines.segmenting.documents import Corpus, Splitter
from pipelines.segmenting.shards import Segment, document_id, text_of, write_segments
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings, SegmentSettings


def _with_job_settings(job: Job, base_corpus: Corpus) -> Corpus:
    ((name, settings),) = job.rows("corpora", CorpusSettings).items()
    return replace(base_corpus, name=name, settings=settings)


def check(job: Job, base_corpus: Corpus) -> None:
    """Checks that the splitter loads, and that each file starts and ends validly, before the job starts."""
    if (splitter := job.section("segment", SegmentSettings).splitter) != "fast":
        load_splitter(splitter)
    corpus = _with_job_settings(job, base_corpus)
    raw_files = job.data[corpus.name]
    for_each(partial(_check_file, corpus), raw_files, max_workers=files.max_readers(raw_files[0]["url"]))


def _check_file(corpus: Corpus, file: RawFile) -> None:
    url = file["url"]
    size = file["size"]
    check_not_truncated(url, size, corpus.read_options)
    with data_members(Slice(url, size, 0, size), corpus.read_options, Funnel()) as members:
        if member := next(members, None):
            corpus.open(member, Funnel())


def segment(job: Job, base_corpus: Corpus) -> Counts:
    """Cleans the corpus and splits it into sentences. Returns the counts of what was kept and dropped."""
    corpus = _with_job_settings(job, base_corpus)
    settings = job.section("segment", SegmentSettings)
    raw_files = job.data[corpus.name]
    slices_by_item = plan(raw_files, int(settings.slice_megabytes * MEGABYTE), corpus.read_options)
    items = [
        WorkItem(f"{corpus.name}-{number:05}", sum(part.end - part.start for part in slices), slices)
        for number, slices in enumerate(slices_by_item)
    ]
    work = partial(_segment_item, corpus, settings.splitter, job.output)
    result = run_work(job, f"Read, clean and split {corpus.name}", work, items)
    result.examples.write(job.output)
    counts = add_counts(result.counts)
    names = file_names(raw_files)
    for count_name in filter(counts.get, COUNTS_BY_FILE):
        counts[count_name] = {_with_file_name(file_id, names): value for file_id, value in counts[count_name].items()}
    if skipped := counts.get("skipped"):
        note(skipped_files_notice(skipped))
    for notice in encoding_notices(counts.get("encodings", {}), corpus.name):
        note(notice)
    for warning in loss_warnings(counts.get("losses", {})):
        note(warning)
    for guess, count in counts.get("rows_taken_for", {}).items():
        note(f"read the rows of {counted(count, 'files')} as {guess}; to override this, set corpora.{corpus.name}.rows")
    if not counts["kept"]:
        other_count = len(raw_files) - 1
        others = f" or the {counted(other_count, 'other files')} of {corpus.name}" if other_count else ""
        raise InputError(
            f"No sentences were found in {raw_files[0]['url']}{others} (dropped: {what_was_dropped(counts)}). "
            f"Set corpora.{corpus.name}.path to files that contain English prose."
        )
    note(what_was_written(counts))
    files.write_json(f"{job.output}/{FILE_NAMES}", names)
    return counts


def _with_file_name(file_id: str, names: list[dict[str, str]]) -> str:
    """Replaces a file's number with its name. For example, "3:a.txt" becomes "books.zip:a.txt"."""
    number, colon, member = file_id.partition(":")
    return names[int(number)]["name"] + colon + member


@cache
def _load_and_freeze(splitter: str) -> Splitter:
    """Loads the splitter, then excludes all existing objects from garbage collection, which saves 10% of the time."""
    loaded = load_splitter(splitter)
    gc.freeze()
    return loaded


def _segment_item(corpus: Corpus, splitter: str, output: str, item: WorkItem) -> WorkResult:
    funnel = Funnel(corpus.name)

    def segments_in(part: Slice) -> Iterator[Segment]:
        with data_members(part, corpus.read_options, funnel) as members:
            for member in members:
                for name, passages in corpus.documents(member, _load_and_freeze(splitter), funnel):
                    yield Segment(
                        document_id(text_of(passages)), passages, name, part.file_number, funnel.origin.member
                    )
        funnel.rename_file(part.url, str(part.file_number))  # Use the number, so counts do not depend on paths.

    segments = (segment for part in item.payload for segment in segments_in(part))
    shards = write_segments(f"{output}/{item.name}", segments)
    return WorkResult(shards, funnel.counts(), funnel.examples)
