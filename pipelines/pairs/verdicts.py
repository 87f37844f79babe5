"""Decides, from 76 bytes a document, which documents train, which are held out and which are duplicates."""

from enum import IntEnum

import numpy as np

from pipelines.pairs.fingerprints import SKETCH_BINS

RECORD = np.dtype([("id", "<u8"), ("letters", "<u4"), ("sketch", "u1", SKETCH_BINS)])
MAX_HELDOUT_DOCUMENTS = 5000
_COMPARED_AT_ONCE = 2**18


class Verdict(IntEnum):
    TRAIN = 0
    HELDOUT = 1
    DUPLICATE = 2
    NEAR_DUPLICATE = 3


def find_duplicates(records: np.ndarray, similarity: float) -> np.ndarray:
    """A verdict for each record. Of documents that are alike, the longest stays."""
    verdicts = np.full(len(records), Verdict.TRAIN, dtype=np.uint8)
    ranked = np.lexsort((records["id"], ~records["letters"]))
    repeats = np.diff(records["id"][ranked], prepend=~records["id"][ranked[:1]]) == 0
    verdicts[ranked[repeats]] = Verdict.DUPLICATE
    ranked = ranked[~repeats]
    sketches = records["sketch"]
    for band in range(0, SKETCH_BINS, 4):
        # Documents that agree on four bins are candidates: each meets the best of its group, and its neighbour.
        keys = np.ascontiguousarray(sketches[:, band : band + 4]).view("<u4")[ranked, 0]
        order = np.sort(keys.astype(np.uint64) << np.uint64(32) | np.arange(len(keys), dtype=np.uint64))
        follows = np.append(False, np.diff(order >> np.uint64(32)) == 0)
        documents = ranked[order.astype(np.uint32)]
        leaders = np.maximum.accumulate(np.where(follows, 0, np.arange(len(follows))))
        candidates = np.flatnonzero(follows)
        for some in np.array_split(candidates, len(candidates) // _COMPARED_AT_ONCE + 1):
            own = sketches[documents[some]]
            for rivals in (leaders[some], some - 1):
                alike = (own == sketches[documents[rivals]]).mean(1) >= similarity
                verdicts[documents[some[alike]]] = Verdict.NEAR_DUPLICATE
    return verdicts


def choose_heldout(ids: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Indices of the held-out documents: at least one if any are wanted and another is left to train on."""
    count = min(max(round(share * len(ids)), share > 0), len(ids) - 1, MAX_HELDOUT_DOCUMENTS)
    multiplier = np.random.default_rng(seed).integers(2**63, dtype=np.uint64) | np.uint64(1)
    return np.argsort(ids * multiplier)[: max(count, 0)]
