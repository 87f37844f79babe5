"""Decides on the launcher, from each shard's summary, which documents train, are held out or are duplicates.

The summaries stay on the launcher's disk. Memory holds a few bytes for each document, and the candidates' records.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from common import files
from common.parallel import thread_map
from common.tables import source_of
from pipelines.pairs.minhash import (
    LONG_LETTERS,
    RECORD,
    SKETCH_BINS,
    DocumentStatus,
    band_keys,
    find_duplicates,
    sketch_keys,
)
from pipelines.settings import PairsSettings

SKETCH = np.dtype(("<u4", SKETCH_BINS))
# A document this short is a few sentences, and is never divided. It may exceed the share by this factor.
SHORT_LETTERS, MAX_EXCESS = 300, 3
MAX_HELDOUT_DOCUMENTS = 5000
BLOCK_BYTES = 2**22


class _DiskArray:
    """Keeps an array in a temporary file, and reads it a block at a time."""

    def __init__(self, kind: np.dtype) -> None:
        self.kind, self.length = kind, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def append(self, data: bytes) -> None:
        self.length += self._file.write(data) // self.kind.itemsize

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields each block with its slice of the array. There is always one, if only an empty one."""
        self._file.seek(0)
        rows = BLOCK_BYTES // self.kind.itemsize
        for start in range(0, self.length or 1, rows):
            block = np.frombuffer(self._file.read(rows * self.kind.itemsize), self.kind)
            yield slice(start, start + len(block)), block

    def select(self, wanted: np.ndarray) -> np.ndarray:
        return np.concatenate([block[wanted[place]] for place, block in self.blocks()])

    def close(self) -> None:
        self._file.close()


def summary_url(work: str, shard: str) -> str:
    return f"{work}/summaries/{shard}"


def statuses_url(work: str) -> str:
    return f"{work}/statuses/all"


class DeduplicationResult(NamedTuple):
    # For each duplicate in order, the id of the document that stays in its place.
    originals: np.ndarray
    # By the id of a document that trains, the share of it, from its end, that is held out.
    heldout_ends: dict[str, float]


def deduplicate(work: str, documents: dict[str, int], settings: PairsSettings) -> DeduplicationResult:
    """Writes each document's status as one byte. `documents` gives the shards in order, with their sizes."""
    heldout_ends: dict[str, float] = {}
    with closing(_DiskArray(RECORD)) as records, closing(_DiskArray(SKETCH)) as sketches:
        summaries = thread_map(files.read_bytes, (summary_url(work, shard) for shard in documents))
        for count, summary in zip(documents.values(), summaries, strict=True):
            records.append(summary[: count * RECORD.itemsize])
            sketches.append(summary[count * RECORD.itemsize :])
        statuses, originals = _duplicates(records, sketches, settings.similarity)
        for source in sorted(set(map(source_of, documents))):
            kept = np.repeat([source_of(shard) == source for shard in documents], list(documents.values()))
            kept &= statuses == DocumentStatus.TRAIN.value
            whole, ends = _heldout(records, kept, settings)
            statuses[whole] = DocumentStatus.HELDOUT
            heldout_ends |= ends
    files.write_bytes(statuses_url(work), statuses.tobytes())
    return DeduplicationResult(originals, heldout_ends)


def _duplicates(records: _DiskArray, sketches: _DiskArray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the statuses, and the duplicates' originals. Only documents that share an LSH key are loaded."""
    is_long = np.concatenate([block["letters"] >= LONG_LETTERS for _, block in records.blocks()])
    is_candidate = _shares_a_key(records, band_keys)
    is_candidate[is_long] |= _shares_a_key(sketches, sketch_keys)
    statuses = np.full(records.length, DocumentStatus.TRAIN, np.uint8)
    candidates = records.select(is_candidate), sketches.select(is_candidate[is_long])
    statuses[is_candidate], originals = find_duplicates(*candidates, similarity)
    return statuses, originals[statuses[is_candidate] != DocumentStatus.TRAIN]


def _shares_a_key(rows: _DiskArray, keys_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Returns for each row whether another has the same key in any column."""
    shares, keys = np.zeros(rows.length, bool), np.empty(rows.length, np.uint32)
    for column in range(keys_of(np.zeros(1, rows.kind)).shape[1]):
        for place, block in rows.blocks():
            keys[place] = keys_of(block)[:, column]
        keys.sort()
        repeated = np.unique(keys[1:][keys[1:] == keys[:-1]])
        for place, block in rows.blocks():
            shares[place] |= np.isin(keys_of(block)[:, column], repeated, kind="sort")
    return shares


def _heldout(records: _DiskArray, kept: np.ndarray, settings: PairsSettings) -> tuple[list[int], dict[str, float]]:
    """Returns the indices of the documents that are held out whole, and the share of any whose end is.

    Documents are drawn for as long as they fit the share of the text. One book may be far more than that, so where
    whole documents do not come near it, the end of a document makes it up.
    """
    drawn, indices, room = np.empty(0, RECORD), np.empty(0, np.intp), 0.0
    for place, block in records.blocks():
        room += settings.heldout * int(block["letters"][kept[place]].sum())
        drawn = np.append(drawn, block[kept[place]])
        indices = np.append(indices, place.start + np.flatnonzero(kept[place]))
        first = _heldout_order(drawn["id"], settings.seed)[:MAX_HELDOUT_DOCUMENTS]
        drawn, indices = drawn[first], indices[first]
    wanted, whole, too_long = room, [], []
    for index, doc_id, size in zip(indices.tolist(), drawn["id"].tolist(), drawn["letters"].tolist(), strict=True):
        if size <= room:
            whole.append(index)
            room -= size
        else:
            too_long.append((index, doc_id, size))
    if room <= wanted / 2 or not too_long or len(drawn) == MAX_HELDOUT_DOCUMENTS:
        return whole, {}
    index, doc_id, size = too_long[0]
    if size > SHORT_LETTERS:
        return whole, {f"{doc_id:016x}": room / size}
    return [*whole, index] if too_long[1:] and size <= MAX_EXCESS * wanted else whole, {}


def choose_heldout(ids: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Returns the indices to hold out of documents of about one length: at least one, if any are wanted, never all."""
    count = min(max(round(share * len(ids)), 1), len(ids) - 1, MAX_HELDOUT_DOCUMENTS) if share else 0
    return _heldout_order(ids, seed)[:count]


def _heldout_order(ids: np.ndarray, seed: int) -> np.ndarray:
    """Returns the indices in the order in which documents are held out, which follows from the ids and the seed."""
    return np.argsort(ids * (np.random.default_rng(seed).integers(2**63, dtype=np.uint64) | np.uint64(1)))
