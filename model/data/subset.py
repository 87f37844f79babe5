"""Restricts a source to a fraction of its documents, and counts the documents, chains and pairs that remain.

A hash of a document's id decides whether the document is selected. So a smaller fraction is a subset of a larger one,
regardless of the seed, the sharding and the number of processes.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow.parquet as pq

from common import files
from common.parallel import thread_map
from model.data.chains import PairSource, chain_ends, selected_pairs


@dataclass
class _ShardSelection:
    documents: int = 0
    chains: int = 0
    pairs: int = 0
    row_groups: list[int] = field(default_factory=list)


def subset_of(source: PairSource, fraction: float) -> tuple[PairSource, int]:
    """Returns the subset, which may be empty, and its number of documents. This decodes no text."""
    scans = thread_map(partial(_scan, fraction=fraction), source.shards, files.max_readers(source.shards[0]))
    by_shard = {url: scan for url, scan in zip(source.shards, scans, strict=True) if scan.pairs}
    subset = replace(
        source,
        shards=list(by_shard),
        pairs=sum(scan.pairs for scan in by_shard.values()),
        chains=sum(scan.chains for scan in by_shard.values()),
        fraction=fraction,
        row_groups={url: scan.row_groups for url, scan in by_shard.items()},
    )
    return subset, sum(scan.documents for scan in by_shard.values())


def _scan(url: str, fraction: float) -> _ShardSelection:
    selection = _ShardSelection()
    previous_ids: set[str] = set()
    with files.open_binary(url) as file:
        shard = pq.ParquetFile(file)
        for number in range(shard.num_row_groups):
            group = shard.read_row_group(number, ["doc_id", "chain", "position"], use_threads=False)
            pairs = selected_pairs(group, fraction)
            if not len(pairs):
                continue
            ids = set(pairs["doc_id"].unique().to_pylist())
            selection.documents += len(ids - previous_ids)  # A document may continue from the previous row group.
            selection.chains += len(chain_ends(pairs, pairs["position"].to_numpy()))
            selection.pairs += len(pairs)
            selection.row_groups.append(number)
            previous_ids = ids
    return selection
