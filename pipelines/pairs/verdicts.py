"""Decides, from a small record of each, which documents train, which are held out and which are duplicates."""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum

import numpy as np

from pipelines.pairs.fingerprints import SKETCH_BINS, sketch

BRIEF_BINS = SKETCH_BINS // 2
RECORD = np.dtype([("id", "<u8"), ("letters", "<u4"), ("brief", "u1", BRIEF_BINS)])
# The few documents this long also keep their whole sketch, which can tell that one is an abridgement of another.
LONG_LETTERS = 20_000
MAX_HELDOUT_DOCUMENTS = 5000
_COMPARED_AT_ONCE = 2**16
_LEAST_EVIDENCE = 12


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


def choose_heldout(ids: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Indices of the held-out ones, among documents of about one length."""
    return np.argsort(heldout_ranks(ids, seed))[: _heldout_count(len(ids), share)]


def _heldout_count(documents: int, share: float) -> int:
    """At least one, if any are wanted and another is left to train on."""
    if not share or documents < 2:
        return 0
    return min(max(round(share * documents), 1), documents - 1, MAX_HELDOUT_DOCUMENTS)


def heldout_ranks(ids: np.ndarray, seed: int) -> np.ndarray:
    """The documents with the lowest are held out."""
    return ids * (np.random.default_rng(seed).integers(2**63, dtype=np.uint64) | np.uint64(1))
