"""The `segment-NAME` stage of any corpus: slices of files in, shards of sentences out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from common import files
from common.errors import InputError
from common.events import note
from common.job import FILE_NAMES, Counts, Job
from common.parallel import for_each
from pipelines.beam.work import Receipt, WorkItem, add_counts, run_work
from pipelines.file_names import file_names
from pipelines.funnel import Funnel, dropped_documents, loss_warnings, what_was_dropped
from pipelines.reading.encoding import replace_surrogates
from pipelines.reading.limits import MEGABYTE
from pipelines.reading.slices import Slice, check_ending, opened, plan
from pipelines.segmenting.documents import Corpus
from pipelines.segmenting.shards import Segment, document_id, text_of, write_segments
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import CorpusSettings, SegmentSettings


def _declared_corpus(job: Job, of_its_kind: Corpus) -> Corpus:
    ((name, settings),) = job.rows("corpora", CorpusSettings).items()
    return replace(of_its_kind, name=name, settings=settings)


def check(job: Job, of_its_kind: Corpus) -> None:
    if (splitter := job.section("segment", SegmentSettings).splitter) != "fast":
        load_splitter(splitter)
    corpus = _declared_corpus(job, of_its_kind)
    found = job.data[corpus.name]
    for_each(partial(_check_file, corpus), found, at_once=files.readers_for(found[0]["url"]))


def _check_file(corpus: Corpus, file: dict[str, Any]) -> None:
    check_ending(file["url"], file["size"])
    with opened(Slice(file["url"], file["size"], 0, file["size"])) as members:
        if member := next(members, None):
            corpus.open(member, Funnel())


def segment(job: Job, of_its_kind: Corpus) -> Counts:
    corpus, settings = _declared_corpus(job, of_its_kind), job.section("segment", SegmentSettings)
    found = job.data[corpus.name]
    items = [
        WorkItem(f"{corpus.name}-{number:05}", sum(piece.end - piece.start for piece in slices), slices)
        for number, slices in enumerate(plan(found, int(settings.slice_megabytes * MEGABYTE)))
    ]
    work = partial(_segment_item, corpus, settings.splitter, job.output)
    counts = add_counts(run_work(job, f"Read, clean and split {corpus.name}", work, items))
    names = file_names(found)
    if losses := counts.pop("losses", None):
        counts["losses"] = {_named(place, names): loss for place, loss in losses.items()}
    for warning in loss_warnings(counts.get("losses", {})):
        note(warning)
    for guess, count in counts.get("rows_taken_for", {}).items():
        note(f"took the rows of {count:,} file(s) for {guess}; corpora.{corpus.name}.rows can say otherwise")
    if not counts["kept"]:
        raise InputError(
            f"No sentence came out of {found[0]['url']} or any file beside it (dropped: {what_was_dropped(counts)}). "
            f"Point corpora.{corpus.name}.path at files with English prose."
        )
    if dropped := dropped_documents(counts):
        note(f"kept {counts['kept']['documents']:,} documents, and dropped {dropped}")
    files.write_json(f"{job.output}/{FILE_NAMES}", names)
    return counts


def _named(place: str, names: list[dict[str, str]]) -> str:
    """From a file's number, and any member's name after a colon."""
    number, colon, member = place.partition(":")
    return names[int(number)]["name"] + colon + member


def _segment_item(corpus: Corpus, splitter: str, output: str, item: WorkItem) -> Receipt:
    funnel = Funnel()

    def segments_in(piece: Slice) -> Iterator[Segment]:
        with opened(piece) as members:
            for member in members:
                within_archive = replace_surrogates(member.stream.name.removeprefix(piece.url))
                for name, passages in corpus.documents(member, load_splitter(splitter), funnel):
                    yield Segment(document_id(text_of(passages)), passages, name, piece.file_number, within_archive)
                if loss := funnel.losses.pop(member.stream.name, None):  # No path may shape a receipt.
                    funnel.losses[f"{piece.file_number}{within_archive}"] = loss

    segments = (segment for piece in item.payload for segment in segments_in(piece))
    return Receipt(write_segments(f"{output}/{item.name}", segments), funnel.counts())
