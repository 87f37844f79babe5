"""Finds exact and near duplicates by MinHash, ignoring case, spacing and punctuation.

A *shingle* is a substring of `SHINGLE_LETTERS` letters. A *sketch* is a document's MinHash signature, with one value
per *bin*. Locality-sensitive hashing (LSH) selects the documents whose sketches are compared.
"""

import hashlib
import string
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum

import numpy as np

SHINGLE_LETTERS = 24
SKETCH_BINS = 128

_NOT_LETTERS = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
# One odd multiplier for each 8 bytes of a shingle.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)
# The top 7 bits of a 64-bit hash select one of the 128 bins.
_BIN_SHIFT = np.uint64(57)

SHORT_SKETCH_BINS = SKETCH_BINS // 2
RECORD = np.dtype([("id", "<u8"), ("letters", "<u4"), ("short_sketch", "u1", SHORT_SKETCH_BINS)])
# Every document has a short sketch. A document with at least this many letters also keeps its full sketch, which is
# used to detect abridged copies.
LONG_LETTERS = 20_000
_COMPARISON_BATCH = 2**16
# `lies_within` estimates containment as (matching bins) / (informative bins). This is the minimum denominator, so that
# a few chance matches cannot make a document a duplicate.
_MIN_EVIDENCE = 12


def letters(text: str) -> bytes:
    """Returns the text's ASCII letters and digits in lower case, or the whole text if it has none."""
    data = text.encode()
    return data.lower().translate(None, _NOT_LETTERS) or data


def sketch(text: bytes) -> np.ndarray:
    """Returns the one-permutation MinHash: the minimum hash of the text's shingles in each bin.

    The fraction of bins on which two sketches agree estimates the texts' Jaccard similarity.
    """
    padded = text.ljust(SHINGLE_LETTERS)
    count = len(padded) - SHINGLE_LETTERS + 1
    hashes = np.zeros(count, dtype=np.uint64)
    for word, mixer in enumerate(_MIXERS):
        hashes ^= np.ndarray(count, "<u8", padded, 8 * word, (1,))
        hashes *= mixer
        hashes ^= hashes >> np.uint64(29)
    # Bins that a short text leaves empty get high values derived from the text, so that they match no other text.
    fillers = np.frombuffer(hashlib.shake_128(text).digest(SKETCH_BINS), np.uint8)
    minima = fillers.astype(np.uint32) | np.uint32(2**32 - 256)
    np.minimum.at(minima, (hashes >> _BIN_SHIFT).astype(np.intp), hashes.astype(np.uint32))
    return minima


class DocumentStatus(IntEnum):
    TRAIN = 0
    HELDOUT = 1
    DUPLICATE = 2
    NEAR_DUPLICATE = 3


def summarise(documents: Iterable[tuple[int, bytes]]) -> tuple[np.ndarray, np.ndarray]:
    """Takes (id, letters) for each document. Returns a record for each, and the long documents' full sketches."""
    records = []
    sketches = []
    for doc_id, text in documents:
        full_sketch = sketch(text)
        records.append((doc_id, len(text), full_sketch.reshape(SHORT_SKETCH_BINS, 2).min(1).astype(np.uint8)))
        if len(text) >= LONG_LETTERS:
            sketches.append(full_sketch)
    return np.array(records, RECORD), np.array(sketches, "<u4").reshape(-1, SKETCH_BINS)


def band_keys(records: np.ndarray) -> np.ndarray:
    """Returns one LSH key per band of four bins. Two documents are compared if their keys match in any band."""
    return records["short_sketch"].view("<u4")


def sketch_keys(sketches: np.ndarray) -> np.ndarray:
    """Returns the LSH keys of long documents. Each key is one bin, so that a partial copy still shares a key."""
    return sketches[:, : SKETCH_BINS // 4]


def find_duplicates(records: np.ndarray, sketches: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns each record's status, and the id of its original: the longest document in its group of duplicates."""
    statuses = np.full(len(records), DocumentStatus.TRAIN, dtype=np.uint8)
    originals = np.arange(len(records))
    # Rank the documents from longest to shortest. Exact duplicates have the same id, so they become adjacent.
    ranked = np.lexsort((records["id"], ~records["letters"]))
    is_exact_copy = np.diff(records["id"][ranked], prepend=~records["id"][ranked[:1]]) == 0
    statuses[ranked[is_exact_copy]] = DocumentStatus.DUPLICATE
    originals[ranked[is_exact_copy]] = ranked[np.flatnonzero(is_exact_copy) - 1]
    ranked = ranked[~is_exact_copy]

    def resembles(candidate: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (candidate == other).mean(1) >= similarity

    def lies_within(candidate: np.ndarray, other: np.ndarray) -> np.ndarray:
        # A bin is informative if the candidate's hash is no greater than the other's. If it is equal, both texts have
        # the candidate's shingle. If it is smaller, the other text lacks that shingle.
        evidence = (candidate <= other).sum(1)
        return (candidate == other).sum(1) >= similarity * np.maximum(evidence, _MIN_EVIDENCE)

    for keys in band_keys(records).T:
        for duplicates, matches in _similar_pairs(ranked, keys, records["short_sketch"], resembles):
            statuses[duplicates] = DocumentStatus.NEAR_DUPLICATE
            originals[duplicates] = matches
    long_indices = np.flatnonzero(records["letters"] >= LONG_LETTERS)
    long_ranked = np.searchsorted(long_indices, ranked[records["letters"][ranked] >= LONG_LETTERS])
    for keys in sketch_keys(sketches).T:
        for duplicates, matches in _similar_pairs(long_ranked, keys, sketches, lies_within):
            statuses[long_indices[duplicates]] = DocumentStatus.NEAR_DUPLICATE
            originals[long_indices[duplicates]] = long_indices[matches]
    while (originals != originals[originals]).any():  # An original may itself be a duplicate of a third document.
        originals = originals[originals]
    return statuses, records["id"][originals]


def _similar_pairs(
    ranked: np.ndarray, keys: np.ndarray, sketches: np.ndarray, alike: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields (duplicate, original) index arrays for the LSH buckets.

    Each document is compared with two others in its bucket: the one ranked just above it, and the highest-ranked one.
    """
    # Put the key in the high 32 bits and the rank in the low 32, so that one sort orders by bucket and then by rank.
    order = np.sort(keys[ranked].astype(np.uint64) << np.uint64(32) | np.arange(len(ranked), dtype=np.uint64))
    shares_previous_bucket = np.append(False, np.diff(order >> np.uint64(32)) == 0)
    documents = ranked[order.astype(np.uint32)]
    bucket_starts = np.maximum.accumulate(np.where(shares_previous_bucket, 0, np.arange(len(shares_previous_bucket))))
    later_in_bucket = np.flatnonzero(shares_previous_bucket)
    for batch in np.array_split(later_in_bucket, len(later_in_bucket) // _COMPARISON_BATCH + 1):
        candidates = documents[batch]
        for others in (documents[batch - 1], documents[bucket_starts[batch]]):
            is_alike = alike(sketches[candidates], sketches[others])
            yield candidates[is_alike], others[is_alike]
