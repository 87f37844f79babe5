"""The `pairs` stage: writes training pairs, each a target sentence with the sentences before it as its context.

One Beam job hashes the documents, to find duplicates. A second job drops duplicates and leaks (copies of
evaluation cases), applies the filters, and writes the pairs.
"""

import math
import zlib
from functools import partial

from common import files
from common.errors import InputError
from common.events import note
from common.job import Counts, Job
from common.plurals import counted
from common.tables import SIZES_FILE, source_of
from pipelines.beam.work import WorkItem, WorkResult, add_counts, run_work
from pipelines.filters.filter import Filter
from pipelines.filters.filter_set import FilterSet
from pipelines.funnel import what_was_dropped, what_was_written
from pipelines.pairs.chains import PairWriter, cut_chains
from pipelines.pairs.documents import REASON_OF, SPLIT_OF, deduplicate_segments, documents_of
from pipelines.pairs.filtering import apply_filters, check_drops
from pipelines.pairs.leaks import LeakFinder, leak_finder
from pipelines.pairs.provenance import write_documents
from pipelines.pairs.shard_log import ShardLog
from pipelines.segmenting.shards import Segment, document_id, text_of
from pipelines.settings import PairsSettings

LEAK = "cloze leak"


def make_pairs(job: Job) -> Counts:
    settings = job.section("pairs", PairsSettings)
    items, originals, heldout_fractions = deduplicate_segments(job, settings)
    filters = FilterSet.for_workers(job)
    write = partial(_write_pairs, job.output, job.work, job.inputs["cloze"], settings, filters, heldout_fractions)
    result = run_work(job, "Drop duplicates and leaks, write pairs", write, items)
    result.examples.write(job.output)
    counts = add_counts(result.counts)
    check_drops(filters, items, add_counts(counts["sources"].values()))
    _require_pairs(counts, settings)
    _report_heldout(counts, settings, bool(heldout_fractions), bool(filters.declared))
    write_documents(job, [item.name for item in items], originals)
    files.write_json(f"{job.output}/{SIZES_FILE}", counts["sizes"])
    pairs = sum(size["pairs"] for sizes in counts["sizes"].values() for size in sizes.values())
    note(what_was_written(add_counts(counts["sources"].values()), pairs=pairs))
    return counts


def _require_pairs(counts: Counts, settings: PairsSettings) -> None:
    empty_sources = [source for source, size in counts["sizes"]["train"].items() if not size["pairs"]]
    if len(empty_sources) == len(counts["sizes"]["train"]):
        raise InputError(
            f"The corpus leaves no training pairs with pairs.min_words = {settings.min_words} and pairs.max_words = "
            f"{settings.max_words} (dropped: {what_was_dropped(add_counts(counts['sources'].values()))}). "
            "Widen those limits, or add more text."
        )
    for source in empty_sources:
        note(f"warning: {source} leaves no training pairs (dropped: {what_was_dropped(counts['sources'][source])})")


def _report_heldout(counts: Counts, settings: PairsSettings, has_divided_document: bool, has_filters: bool) -> None:
    train = sum(size["pairs"] for size in counts["sizes"]["train"].values())
    heldout = sum(size["pairs"] for size in counts["sizes"]["heldout"].values())
    if heldout:
        ends = (
            ", including the end of a document that was too long to be held out whole" if has_divided_document else ""
        )
        note(f"held out {heldout:,} of {counted(train + heldout, 'pairs')} ({heldout / (train + heldout):.1%}){ends}")
    elif settings.heldout:
        cause = f"pairs.heldout = {settings.heldout} selects too little text for one pair"
        note(f"nothing is held out, because {cause}{', or the filters dropped that text' if has_filters else ''}")


def _write_pairs(
    output: str,
    work: str,
    cloze: str,
    settings: PairsSettings,
    filter_set: FilterSet,
    heldout_fractions: dict[str, float],
    item: WorkItem,
) -> WorkResult:
    with filter_set.loaded(source_of(item.name)) as filters:
        shard = _PairsShard(item.name, settings, leak_finder(cloze), filters)
        for segment, status in documents_of(work, item):
            shard.log.start(segment)
            if status in SPLIT_OF:
                shard.keep(segment, SPLIT_OF[status], heldout_fractions.get(segment.doc_id, 0))
            else:
                shard.log.drop_with_sentences(segment, REASON_OF[status])
    return shard.write(output, work)


def _cut_off_end(passages: list[list[str]], end_length: int) -> tuple[list[list[str]], list[list[str]]]:
    """Splits a document into a start and an end, where the end has the last `end_length` sentences."""
    start = []
    end = []
    left = sum(map(len, passages)) - end_length
    for passage in passages:
        start.append(passage[:left])
        end.append(passage[left:])
        left = max(0, left - len(passage))
    return list(filter(None, start)), list(filter(None, end))


def _is_target(settings: PairsSettings, log: ShardLog, sentence: str) -> bool:
    words = sentence.count(" ") + 1
    if settings.min_words <= words <= settings.max_words:
        return True
    log.funnel.dropped["targets"].add("too short" if words < settings.min_words else "too long", sentence)
    return False


class _PairsShard:
    def __init__(self, name: str, settings: PairsSettings, finder: LeakFinder, filters: list[Filter]) -> None:
        self._name = name
        self._source = source_of(name)
        self._settings = settings
        self._leak_finder = finder
        self._document_filters = [text_filter for text_filter in filters if text_filter.level == "document"]
        self._sentence_filters = [text_filter for text_filter in filters if text_filter.level == "sentence"]
        self.log = ShardLog(name, self._source)
        # A bound method would form a reference cycle, which keeps the shard's text in memory after it is written.
        is_target = partial(_is_target, settings, self.log)
        self._writers = {split: PairWriter(self._source, is_target) for split in SPLIT_OF.values()}

    def keep(self, segment: Segment, split: str, heldout_fraction: float) -> None:
        passages = self._usable_passages(segment)
        if not passages:
            return
        sentences = sum(map(len, passages))
        self.log.funnel.kept["sentences"] += sentences
        start, end = _cut_off_end(passages, math.ceil(heldout_fraction * sentences))
        if start and end:  # The end becomes a separate document, so that no document is in both splits.
            self._add(segment, start, split)
            self._add(segment._replace(doc_id=document_id(text_of(end)), passages=end), end, "heldout")
        else:
            self._add(segment, passages, split)

    def _usable_passages(self, segment: Segment) -> list[list[str]]:
        """Returns the passages without leaks and filtered text, and logs what was dropped."""
        if not apply_filters(self._document_filters, segment, segment.passages, self.log):
            return []
        # Find leaks first: if a filter removed one sentence of a leaked case, the rest might not be recognised.
        passages = self._leak_finder.without_leaks(segment.passages)
        if not passages:
            self.log.drop_with_sentences(segment, LEAK)
            return []
        self.log.drop_sentences(LEAK, segment.passages, passages)
        return apply_filters(self._sentence_filters, segment, passages, self.log)

    def _add(self, segment: Segment, passages: list[list[str]], split: str) -> None:
        writer = self._writers[split]
        pairs_before = writer.pairs
        for number, chain in enumerate(self._chains(segment.doc_id, passages)):
            writer.add(segment.doc_id, number, chain)
        if writer.pairs > pairs_before:
            self.log.keep(segment, split)
        else:
            self.log.drop_document(segment, "no target")

    def _chains(self, doc_id: str, passages: list[list[str]]) -> list[list[str]]:
        chains = []
        for number, passage in enumerate(passages):
            offset = zlib.crc32(f"{self._settings.seed} {doc_id} {number}".encode())
            chains += cut_chains(passage, self._settings.max_context + 1, offset)
        return chains

    def write(self, output: str, work: str) -> WorkResult:
        written = [self.log.write(work)]
        for split, writer in self._writers.items():
            written += writer.write(f"{output}/{split}/{self._name}.parquet")
        sizes = {split: {self._source: writer.size()} for split, writer in self._writers.items()}
        counts = {"sources": {self._source: self.log.funnel.counts()}, "sizes": sizes}
        return WorkResult(written, counts, self.log.funnel.examples)
