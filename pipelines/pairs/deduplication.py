"""Assigns each document a status: training, held out (kept for measuring validation loss) or duplicate.

This runs in one process, which reads each shard's *summary*: the ids, lengths and MinHash sketches of its documents.
The summaries stay on disk. Memory holds only a few bytes per document, plus the records of candidate duplicates.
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
# A document of at most this many letters has only a few sentences, so it is never divided between the splits.
SHORT_LETTERS = 300
# A document that is too short to divide may be held out whole if it is at most this many times as long as the
# requested amount of held-out text.
MAX_EXCESS = 3
MAX_HELDOUT_DOCUMENTS = 5000
BLOCK_BYTES = 2**22


class _DiskArray:
    """Keeps an array in a temporary file, and reads it a block at a time."""

    def __init__(self, kind: np.dtype) -> None:
        self.kind = kind
        self.length = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def append(self, data: bytes) -> None:
        self.length += self._file.write(data) // self.kind.itemsize

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields each block with its slice of the array. An empty array yields one empty block."""
        self._file.seek(0)
        rows = BLOCK_BYTES // self.kind.itemsize
        for start in range(0, self.length or 1, rows):
            block = np.frombuffer(self._file.read(rows * self.kind.itemsize), self.kind)
            yield slice(start, start + len(block)), block

    def select(self, wanted: np.ndarray) -> np.ndarray:
        return np.concatenate([block[wanted[span]] for span, block in self.blocks()])

    def close(self) -> None:
        self._file.close()


def summary_url(work: str, shard: str) -> str:
    return f"{work}/summaries/{shard}"


def statuses_url(work: str) -> str:
    return f"{work}/statuses/all"


class DeduplicationResult(NamedTuple):
    # For each duplicate, in order, the id of the document that was kept instead.
    originals: np.ndarray
    # Maps the id of each document that is divided between the splits to its held-out fraction. For example, 0.1 means
    # that the last tenth of the document is held out.
    heldout_fractions: dict[str, float]


def deduplicate(work: str, documents: dict[str, int], settings: PairsSettings) -> DeduplicationResult:
    """Writes each document's status as one byte. `documents` maps each shard, in order, to its document count."""
    heldout_fractions: dict[str, float] = {}
    with closing(_DiskArray(RECORD)) as records, closing(_DiskArray(SKETCH)) as sketches:
        summaries = thread_map(files.read_bytes, (summary_url(work, shard) for shard in documents))
        for count, summary in zip(documents.values(), summaries, strict=True):
            records.append(summary[: count * RECORD.itemsize])
            sketches.append(summary[count * RECORD.itemsize :])
        statuses, originals = _mark_duplicates(records, sketches, settings.similarity)
        for source in sorted(set(map(source_of, documents))):
            kept = np.repeat([source_of(shard) == source for shard in documents], list(documents.values()))
            kept &= statuses == DocumentStatus.TRAIN.value
            whole, ends = _select_heldout_text(records, kept, settings)
            statuses[whole] = DocumentStatus.HELDOUT
            heldout_fractions |= ends
    files.write_bytes(statuses_url(work), statuses.tobytes())
    return DeduplicationResult(originals, heldout_fractions)


def _mark_duplicates(records: _DiskArray, sketches: _DiskArray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the statuses, and the id kept in place of each duplicate. Loads only documents that share an LSH key."""
    is_long = np.concatenate([block["letters"] >= LONG_LETTERS for _, block in records.blocks()])
    is_candidate = _shares_a_key(records, band_keys)
    is_candidate[is_long] |= _shares_a_key(sketches, sketch_keys)
    statuses = np.full(records.length, DocumentStatus.TRAIN, np.uint8)
    candidate_records = records.select(is_candidate)
    candidate_sketches = sketches.select(is_candidate[is_long])
    statuses[is_candidate], originals = find_duplicates(candidate_records, candidate_sketches, similarity)
    return statuses, originals[statuses[is_candidate] != DocumentStatus.TRAIN]


def _shares_a_key(rows: _DiskArray, keys_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Returns, for each row, whether another row has the same LSH key in any band."""
    shares = np.zeros(rows.length, bool)
    keys = np.empty(rows.length, np.uint32)
    bands = keys_of(np.zeros(1, rows.kind)).shape[1]
    for band in range(bands):
        for span, block in rows.blocks():
            keys[span] = keys_of(block)[:, band]
        keys.sort()
        repeated = np.unique(keys[1:][keys[1:] == keys[:-1]])
        for span, block in rows.blocks():
            shares[span] |= np.isin(keys_of(block)[:, band], repeated, kind="sort")
    return shares


def _select_heldout_text(
    records: _DiskArray, kept: np.ndarray, settings: PairsSettings
) -> tuple[list[int], dict[str, float]]:
    """Returns the indices of the documents that are held out whole, and the held-out fraction of a divided document.

    Documents are visited in random order, and each is held out if it fits in what remains of the requested amount of
    text. If that fills less than half of the amount, as when every document is a long book, the end of one more
    document supplies the rest.
    """
    drawn = np.empty(0, RECORD)
    indices = np.empty(0, np.intp)
    wanted_letters = 0.0
    for span, block in records.blocks():
        wanted_letters += settings.heldout * int(block["letters"][kept[span]].sum())
        drawn = np.append(drawn, block[kept[span]])
        indices = np.append(indices, span.start + np.flatnonzero(kept[span]))
        first = _heldout_order(drawn["id"], settings.seed)[:MAX_HELDOUT_DOCUMENTS]
        drawn = drawn[first]
        indices = indices[first]
    letters_left = wanted_letters
    whole = []
    too_long = []
    for index, doc_id, size in zip(indices.tolist(), drawn["id"].tolist(), drawn["letters"].tolist(), strict=True):
        if size <= letters_left:
            whole.append(index)
            letters_left -= size
        else:
            too_long.append((index, doc_id, size))
    if letters_left <= wanted_letters / 2 or not too_long or len(drawn) == MAX_HELDOUT_DOCUMENTS:
        return whole, {}
    index, doc_id, size = too_long[0]
    if size > SHORT_LETTERS:
        return whole, {f"{doc_id:016x}": letters_left / size}
    if len(too_long) > 1 and size <= MAX_EXCESS * wanted_letters:  # At least one document must be left for training.
        whole.append(index)
    return whole, {}


def choose_heldout(ids: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Returns the indices of the documents to hold out: a fraction `share` of them, chosen regardless of length."""
    # A positive `share` holds out at least one document, provided that another is left for training.
    count = min(max(round(share * len(ids)), 1), len(ids) - 1, MAX_HELDOUT_DOCUMENTS) if share else 0
    return _heldout_order(ids, seed)[:count]


def _heldout_order(ids: np.ndarray, seed: int) -> np.ndarray:
    """Returns the indices in the order in which documents are held out. It depends only on the ids and the seed."""
    # Shuffle the ids by multiplying them by a random odd number, which permutes the 64-bit integers.
    multiplier = np.random.default_rng(seed).integers(2**63, dtype=np.uint64) | np.uint64(1)
    return np.argsort(ids * multiplier)
