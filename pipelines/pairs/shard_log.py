"""Records what happens to each document of one shard, for the `pairs` and `sentences` stages."""

from collections import Counter
from itertools import chain

from pipelines.funnel import Funnel
from pipelines.pairs.provenance import ProvenanceWriter
from pipelines.segmenting.documents import Passages, document_name
from pipelines.segmenting.shards import Segment, text_of


class ShardLog:
    """Holds a shard's counts, its examples of dropped text, and its rows of `documents.parquet`.

    For each document, call `start`, then `drop_sentences` any number of times. Finish with `keep`, `drop_document` or
    `drop_with_sentences`.
    """

    def __init__(self, shard: str, source: str) -> None:
        self._shard = shard
        self.funnel = Funnel(source)
        self._provenance = ProvenanceWriter()

    def start(self, segment: Segment) -> None:
        self.funnel.start_file(segment.file_number, segment.member)

    def keep(self, segment: Segment, split: str) -> None:
        self.funnel.kept["documents"] += 1
        self.funnel.end_document(document_name(segment.name, segment.passages))
        self._provenance.add(segment, split)

    def drop_document(self, segment: Segment, reason: str) -> None:
        name = document_name(segment.name, segment.passages)
        self.funnel.drop_document(reason, text_of(segment.passages), name)
        self._provenance.add(segment, reason=reason)

    def drop_sentences(self, reason: str, before: Passages, after: Passages) -> None:
        """Records the sentences that are in `before` but not in `after`."""
        if after is not before:
            removed = Counter(chain.from_iterable(before)) - Counter(chain.from_iterable(after))
            self.funnel.dropped["sentences"].add(reason, *removed.elements())

    def drop_with_sentences(self, segment: Segment, reason: str) -> None:
        """Drops the document, and also counts its sentences as dropped."""
        self.drop_sentences(reason, segment.passages, [])
        self.drop_document(segment, reason)

    def write(self, work: str) -> str:
        """Writes the shard's rows of `documents.parquet` to the stage's work folder, and returns the file's URL."""
        return self._provenance.write(work, self._shard)
