"""Streams chains from Parquet shards, in a seeded order and in bounded memory.

A pair is one training example: a target sentence and its context, which is the sentences before it. A chain is a run of
consecutive sentences. It holds several pairs, which share their context sentences.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from common import files
from common.parallel import thread_map
from common.tables import SIZES_FILE, source_of

# The maximum number of shards in a pool, and of row groups in a shuffle buffer. See `ChainStream`.
OPEN_SHARDS = 32
BUFFER_ROW_GROUPS = 32


class Chain(NamedTuple):
    """A context and the targets that share it. The target `(2, text)` follows the first 2 context sentences."""

    context: list[str]
    targets: list[tuple[int, str]]

    @property
    def sentences(self) -> list[str]:
        return [*self.context, *(text for _, text in self.targets)]


@dataclass(frozen=True)
class PairSource:
    name: str
    shards: list[str]
    pairs: int
    chains: int
    # `subset_of` sets these two: the fraction of the documents to use, and {shard: row groups with those documents}.
    fraction: float = 1.0
    row_groups: Mapping[str, Sequence[int]] = field(default_factory=dict)


def sources_in(folder: str, split: str) -> list[PairSource]:
    """Returns the sources that have pairs in one split of a `pairs` or `stories` artifact."""
    sizes = files.read_json(f"{folder}/{SIZES_FILE}").get(split, {})
    shards = files.parquet_files(f"{folder}/{split}")
    return [
        PairSource(name, [url for url in shards if source_of(files.name_of(url)) == name], **size)
        for name, size in sorted(sizes.items())
        if size["pairs"]
    ]


class StreamPosition(NamedTuple):
    epoch: int = 0
    pool: int = 0
    buffer: int = 0
    offset: int = 0


class _RowGroup(NamedTuple):
    url: str
    footer: pq.FileMetaData
    number: int


class ChainStream(Iterator[Chain]):
    """Yields a source's chains endlessly, each once per epoch.

    Shuffling has three levels: the shards are split at random into pools, each pool's row groups are split at random
    into buffers, and each buffer's chains are shuffled. Each order depends only on the seed and the position, so
    resuming reads just one buffer.
    """

    def __init__(self, source: PairSource, seed: int, position: StreamPosition | None = None) -> None:
        self.source = source
        self.seed = seed
        self.position = position or StreamPosition()
        self._chains = self._generate()

    def __next__(self) -> Chain:
        return next(self._chains)

    def _permutation(self, size: int, *indices: int) -> list[int]:
        return np.random.default_rng([self.seed, len(indices), *indices]).permutation(size).tolist()

    def _generate(self) -> Iterator[Chain]:
        epoch, pool, buffer, offset = self.position
        shards = self.source.shards
        pool_count = math.ceil(len(shards) / OPEN_SHARDS)
        readers = files.max_readers(shards[0])
        read = partial(_read_row_group, fraction=self.source.fraction)
        while True:
            pool_shards = [shards[i] for i in self._permutation(len(shards), epoch)[pool::pool_count]]
            footers = zip(pool_shards, thread_map(_read_footer, pool_shards, readers), strict=True)
            groups = [
                _RowGroup(url, footer, i)
                for url, footer in footers
                for i in self.source.row_groups.get(url, range(footer.num_row_groups))
            ]
            buffer_count = math.ceil(len(groups) / BUFFER_ROW_GROUPS)
            while buffer < buffer_count:
                buffer_groups = [groups[i] for i in self._permutation(len(groups), epoch, pool)[buffer::buffer_count]]
                chains = [chain for group in thread_map(read, buffer_groups, readers) for chain in group]
                for i in self._permutation(len(chains), epoch, pool, buffer)[offset:]:
                    offset += 1
                    self.position = StreamPosition(epoch, pool, buffer, offset)
                    yield chains[i]
                del chains
                buffer += 1
                offset = 0
            pool += 1
            buffer = 0
            if pool == pool_count:
                epoch += 1
                pool = 0


def sample_chains(sources: list[PairSource], pairs: int, seed: int = 0) -> Iterator[Chain]:
    """Yields distinct chains with about `pairs` pairs in total. Each source contributes in proportion to its size."""
    total = sum(source.pairs for source in sources)
    for source in sources:
        stream = ChainStream(source, seed)
        remaining = min(1, pairs / total) * source.pairs
        while remaining > 0:
            chain = next(stream)
            yield chain
            remaining -= len(chain.targets)


def _read_footer(url: str) -> pq.FileMetaData:
    with files.open_binary(url) as file:
        return pq.read_metadata(file)


def _read_row_group(group: _RowGroup, fraction: float) -> list[Chain]:
    with files.open_binary(group.url) as file:
        shard = pq.ParquetFile(file, metadata=group.footer, read_dictionary=["context.list.element"])
        pairs = shard.read_row_group(group.number, use_threads=False)
    return chains_of(selected_pairs(pairs, fraction))


def selected_pairs(pairs: pa.Table, fraction: float) -> pa.Table:
    """Returns the pairs of the documents whose id hashes into the lowest `fraction` of the hash's range."""
    if fraction == 1:
        return pairs
    selected = [doc_id for doc_id in pairs["doc_id"].unique().to_pylist() if _hash_of(doc_id) < fraction * 2**64]
    return pairs.filter(pc.is_in(pairs["doc_id"], pa.array(selected, pa.string())))


def _hash_of(doc_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(doc_id.encode(), digest_size=8).digest())


def chain_ends(pairs: pa.Table, context_lengths: np.ndarray) -> np.ndarray:
    """Returns each chain's exclusive end: the index of its last row, plus one."""
    same_document = pc.equal(pairs["doc_id"][1:], pairs["doc_id"][:-1]).to_numpy()
    same_chain = np.diff(pairs["chain"].to_numpy()) == 0
    continues_chain = same_document & same_chain & (np.diff(context_lengths) > 0)
    return np.append(np.flatnonzero(~continues_chain) + 1, len(pairs))


def chains_of(pairs: pa.Table) -> list[Chain]:
    """Returns the table's chains.

    A chain's last row holds the chain's whole context, so the contexts of the other rows are never decoded.
    """
    context_lengths = pc.list_value_length(pairs["context"]).to_numpy()
    ends = chain_ends(pairs, context_lengths)
    contexts = pairs["context"].take(ends - 1).cast(pa.list_(pa.string())).to_pylist()
    targets = list(zip(context_lengths.tolist(), pairs["target"].to_pylist(), strict=True))
    spans = pairwise([0, *ends.tolist()])
    return [Chain(context, targets[start:end]) for context, (start, end) in zip(contexts, spans, strict=True)]
