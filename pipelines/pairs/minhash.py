"""Finds exact and near duplicates by MinHash, ignoring case, spacing and punctuation."""

import hashlib
import string
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum

import numpy as np

SHINGLE_LETTERS, SKETCH_BINS = 24, 128

_NOT_LETTERS = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)

SHORT_SKETCH_BINS = SKETCH_BINS // 2
RECORD = np.dtype([("id", "<u8"), ("letters", "<u4"), ("short_sketch", "u1", SHORT_SKETCH_BINS)])
# The few documents this long also keep their whole sketch, which can tell that one is an abridgement of another.
LONG_LETTERS = 20_000
_COMPARISON_BATCH = 2**16
_MIN_EVIDENCE = 12


def letters(text: str) -> bytes:
    data = text.encode()
    return data.lower().translate(None, _NOT_LETTERS) or data


def sketch(text: bytes) -> np.ndarray:
    """Returns the one-permutation MinHash: the least hash of the text's shingles in each bin.

    The share of bins on which two sketches agree estimates the texts' Jaccard similarity.
    """
    padded = text.ljust(SHINGLE_LETTERS)
    count = len(padded) - SHINGLE_LETTERS + 1
    hashes = np.zeros(count, dtype=np.uint64)
    for word, mixer in enumerate(_MIXERS):
        hashes ^= np.ndarray(count, "<u8", padded, 8 * word, (1,))
        hashes *= mixer
        hashes ^= hashes >> np.uint64(29)
    # Bins that a short text leaves empty get high values of its own, so that they agree with no other text's.
    fillers = np.frombuffer(hashlib.shake_128(text).digest(SKETCH_BINS), np.uint8)
    least = fillers.astype(np.uint32) | np.uint32(2**32 - 256)
    np.minimum.at(least, (hashes >> np.uint64(57)).astype(np.intp), hashes.astype(np.uint32))
    return least


class DocumentStatus(IntEnum):
    TRAIN = 0
    HELDOUT = 1
    DUPLICATE = 2
    NEAR_DUPLICATE = 3


def summarise(documents: Iterable[tuple[int, bytes]]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a record for each document, and the sketches of the long ones, given each one's id and letters."""
    records, sketches = [], []
    for doc_id, text in documents:
        whole = sketch(text)
        records.append((doc_id, len(text), whole.reshape(SHORT_SKETCH_BINS, 2).min(1).astype(np.uint8)))
        if len(text) >= LONG_LETTERS:
            sketches.append(whole)
    return np.array(records, RECORD), np.array(sketches, "<u4").reshape(-1, SKETCH_BINS)


def band_keys(records: np.ndarray) -> np.ndarray:
    """Returns the LSH keys, each a band of four bins. Documents are compared if they agree in a column."""
    return records["short_sketch"].view("<u4")


def sketch_keys(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, : SKETCH_BINS // 4]


def find_duplicates(records: np.ndarray, sketches: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns each record's status, and the id of the document that is kept: the longest of those that are alike."""
    statuses = np.full(len(records), DocumentStatus.TRAIN, dtype=np.uint8)
    originals = np.arange(len(records))
    ranked = np.lexsort((records["id"], ~records["letters"]))
    repeats = np.diff(records["id"][ranked], prepend=~records["id"][ranked[:1]]) == 0
    statuses[ranked[repeats]] = DocumentStatus.DUPLICATE
    originals[ranked[repeats]] = ranked[np.flatnonzero(repeats) - 1]
    ranked = ranked[~repeats]

    def resembles(candidate: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (candidate == other).mean(1) >= similarity

    def lies_within(candidate: np.ndarray, other: np.ndarray) -> np.ndarray:
        # Where the least shingle of the two texts is the candidate's, the other has it too as often as it has any.
        evidence = (candidate <= other).sum(1)
        return (candidate == other).sum(1) >= similarity * np.maximum(evidence, _MIN_EVIDENCE)

    for keys in band_keys(records).T:
        for duplicates, matches in _similar_pairs(ranked, keys, records["short_sketch"], resembles):
            statuses[duplicates], originals[duplicates] = DocumentStatus.NEAR_DUPLICATE, matches
    long = np.flatnonzero(records["letters"] >= LONG_LETTERS)
    long_ranked = np.searchsorted(long, ranked[records["letters"][ranked] >= LONG_LETTERS])
    for keys in sketch_keys(sketches).T:
        for duplicates, matches in _similar_pairs(long_ranked, keys, sketches, lies_within):
            statuses[long[duplicates]], originals[long[duplicates]] = DocumentStatus.NEAR_DUPLICATE, long[matches]
    while (originals != originals[originals]).any():  # An original may itself be a duplicate of a third.
        originals = originals[originals]
    return statuses, records["id"][originals]


def _similar_pairs(
    ranked: np.ndarray, keys: np.ndarray, sketches: np.ndarray, alike: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields documents that are like a higher-ranked one with the same key, and that one: the best, or the next up."""
    order = np.sort(keys[ranked].astype(np.uint64) << np.uint64(32) | np.arange(len(ranked), dtype=np.uint64))
    follows = np.append(False, np.diff(order >> np.uint64(32)) == 0)
    documents = ranked[order.astype(np.uint32)]
    leaders = np.maximum.accumulate(np.where(follows, 0, np.arange(len(follows))))
    followers = np.flatnonzero(follows)
    for places in np.array_split(followers, len(followers) // _COMPARISON_BATCH + 1):
        candidates = documents[places]
        for others in (documents[places - 1], documents[leaders[places]]):
            is_alike = alike(sketches[candidates], sketches[others])
            yield candidates[is_alike], others[is_alike]
