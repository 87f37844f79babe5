"""Finds exact and near duplicates by MinHash, ignoring case, spacing and punctuation."""

import hashlib
import string
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum

import numpy as np

SHINGLE_LETTERS, SKETCH_BINS = 24, 128

_NOT_LETTERS = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)

BRIEF_BINS = SKETCH_BINS // 2
RECORD = np.dtype([("id", "<u8"), ("letters", "<u4"), ("brief", "u1", BRIEF_BINS)])
# The few documents this long also keep their whole sketch, which can tell that one is an abridgement of another.
LONG_LETTERS = 20_000
_COMPARED_AT_ONCE = 2**16
_LEAST_EVIDENCE = 12


def letters(text: str) -> bytes:
    data = text.encode()
    return data.lower().translate(None, _NOT_LETTERS) or data


def sketch(bare: bytes) -> np.ndarray:
    """One-permutation MinHash: the least hash of the text's shingles in each bin.

    The share of bins on which two sketches agree estimates the texts' Jaccard similarity.
    """
    padded = bare.ljust(SHINGLE_LETTERS)
    count = len(padded) - SHINGLE_LETTERS + 1
    hashes = np.zeros(count, dtype=np.uint64)
    for word, mixer in enumerate(_MIXERS):
        hashes ^= np.ndarray(count, "<u8", padded, 8 * word, (1,))
        hashes *= mixer
        hashes ^= hashes >> np.uint64(29)
    # Bins that a short text leaves empty get high values of its own, so that they agree with no other text's.
    fillers = np.frombuffer(hashlib.shake_128(bare).digest(SKETCH_BINS), np.uint8)
    least = fillers.astype(np.uint32) | np.uint32(2**32 - 256)
    np.minimum.at(least, (hashes >> np.uint64(57)).astype(np.intp), hashes.astype(np.uint32))
    return least


class Verdict(IntEnum):
    TRAIN = 0
    HELDOUT = 1
    DUPLICATE = 2
    NEAR_DUPLICATE = 3


def summarise(documents: Iterable[tuple[int, bytes]]) -> tuple[np.ndarray, np.ndarray]:
    """From ids and bare letters: a record for each document, and the sketches of the long ones."""
    records, sketches = [], []
    for doc_id, bare in documents:
        whole = sketch(bare)
        records.append((doc_id, len(bare), whole.reshape(BRIEF_BINS, 2).min(1).astype(np.uint8)))
        if len(bare) >= LONG_LETTERS:
            sketches.append(whole)
    return np.array(records, RECORD), np.array(sketches, "<u4").reshape(-1, SKETCH_BINS)


def brief_keys(records: np.ndarray) -> np.ndarray:
    """Documents are compared if they agree in a column: here a band of four bins."""
    return records["brief"].view("<u4")


def sketch_keys(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, : SKETCH_BINS // 4]


def find_duplicates(records: np.ndarray, sketches: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """For each record its verdict, and the id of the document that stays: of those that are alike, the longest."""
    verdicts = np.full(len(records), Verdict.TRAIN, dtype=np.uint8)
    originals = np.arange(len(records))
    ranked = np.lexsort((records["id"], ~records["letters"]))
    repeats = np.diff(records["id"][ranked], prepend=~records["id"][ranked[:1]]) == 0
    verdicts[ranked[repeats]] = Verdict.DUPLICATE
    originals[ranked[repeats]] = ranked[np.flatnonzero(repeats) - 1]
    ranked = ranked[~repeats]

    def resembles(candidate: np.ndarray, rival: np.ndarray) -> np.ndarray:
        return (candidate == rival).mean(1) >= similarity

    def lies_within(candidate: np.ndarray, rival: np.ndarray) -> np.ndarray:
        # Where the least shingle of the two texts is the candidate's, the rival has it too as often as it has any.
        evidence = (candidate <= rival).sum(1)
        return (candidate == rival).sum(1) >= similarity * np.maximum(evidence, _LEAST_EVIDENCE)

    for keys in brief_keys(records).T:
        for losers, winners in _outranked(ranked, keys, records["brief"], resembles):
            verdicts[losers], originals[losers] = Verdict.NEAR_DUPLICATE, winners
    long = np.flatnonzero(records["letters"] >= LONG_LETTERS)
    long_ranked = np.searchsorted(long, ranked[records["letters"][ranked] >= LONG_LETTERS])
    for keys in sketch_keys(sketches).T:
        for losers, winners in _outranked(long_ranked, keys, sketches, lies_within):
            verdicts[long[losers]], originals[long[losers]] = Verdict.NEAR_DUPLICATE, long[winners]
    while (originals != originals[originals]).any():  # A winner may have lost to a third.
        originals = originals[originals]
    return verdicts, records["id"][originals]


def _outranked(
    ranked: np.ndarray, keys: np.ndarray, sketches: np.ndarray, alike: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Documents that are like a better one with the same key, and those: the best such, or the next better."""
    order = np.sort(keys[ranked].astype(np.uint64) << np.uint64(32) | np.arange(len(ranked), dtype=np.uint64))
    follows = np.append(False, np.diff(order >> np.uint64(32)) == 0)
    documents = ranked[order.astype(np.uint32)]
    leaders = np.maximum.accumulate(np.where(follows, 0, np.arange(len(follows))))
    followers = np.flatnonzero(follows)
    for places in np.array_split(followers, len(followers) // _COMPARED_AT_ONCE + 1):
        candidates = documents[places]
        for rivals in (documents[places - 1], documents[leaders[places]]):
            is_alike = alike(sketches[candidates], sketches[rivals])
            yield candidates[is_alike], rivals[is_alike]
