"""Applies filters in the `pairs` and `sentences` stages. Logs dropped text with the filter's name as the reason."""

from common.events import note
from common.job import Counts
from common.tables import source_of
from pipelines.beam.work import WorkItem
from pipelines.filters.filter import Filter
from pipelines.filters.filter_set import FilterSet, apply_in_order
from pipelines.pairs.shard_log import ShardLog
from pipelines.segmenting.documents import Passages
from pipelines.segmenting.shards import Segment


def apply_filters(filters: list[Filter], segment: Segment, passages: Passages, log: ShardLog) -> Passages:
    """Returns what the filters keep of a document's passages. If that is nothing, the document is logged as dropped."""

    def record(name: str, before: Passages, after: Passages) -> None:
        log.drop_sentences(name, before, after)
        if not after:
            log.drop_document(segment, name)

    return apply_in_order(filters, passages, record)


def check_drops(filters: FilterSet, items: list[WorkItem], funnel_counts: Counts) -> None:
    """Raises if the filters left no text, and warns about each filter that dropped nothing."""
    dropped = funnel_counts.get("dropped", {}).get("sentences", {})
    filters.require_text(funnel_counts.get("kept", {}).get("sentences", 0), dropped)
    not_applied = filters.not_applied({source_of(item.name) for item in items})
    for name, declared in filters.declared.items():
        if name in not_applied:
            note(f"warning: the filter {name} is not applied, because no text is from {' or '.join(declared.corpora)}")
        elif name not in dropped:
            note(f"warning: the filter {name} dropped nothing")
