"""Fingerprints of documents that ignore case, spacing and punctuation, by which duplicates are found."""

import hashlib
import string

import numpy as np

SHINGLE_LETTERS, SKETCH_BINS = 24, 128

_NOT_LETTERS = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)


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
