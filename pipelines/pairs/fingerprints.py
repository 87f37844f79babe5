"""Fingerprints of text that ignore case, spacing and punctuation: for evaluation leaks and for duplicates."""

import hashlib
import string
from collections.abc import Iterable, Sequence

import numpy as np

from common import files

FINGERPRINTS_FILE = "fingerprints.txt"
LEAK_SENTENCES = 3
# Around a leak, this many more sentences go too: they may be the rest of the story, reworded.
LEAK_MARGIN = 2
SHINGLE_LETTERS, SKETCH_BINS = 24, 128

_NOT_LETTERS = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)


def letters(text: str) -> bytes:
    data = text.encode()
    return data.lower().translate(None, _NOT_LETTERS) or data


def run_fingerprints(sentences: Sequence[str]) -> list[bytes]:
    """One for each run of consecutive sentences."""
    bare = list(map(letters, sentences))
    runs = zip(*(bare[i:] for i in range(LEAK_SENTENCES)), strict=False)
    return [hashlib.blake2b(b"".join(run), digest_size=8).digest() for run in runs]


def write_fingerprints(folder: str, fingerprints: Iterable[bytes]) -> None:
    lines = sorted({fingerprint.hex() for fingerprint in fingerprints})
    files.write_bytes(f"{folder}/{FINGERPRINTS_FILE}", "\n".join(lines).encode())


def read_fingerprints(folder: str) -> frozenset[bytes]:
    return frozenset(map(bytes.fromhex, files.read_bytes(f"{folder}/{FINGERPRINTS_FILE}").decode().split()))


def without_leaks(sentences: list[str], known: frozenset[bytes]) -> list[list[str]]:
    """The stretches of a passage that are left once every leak is cut out."""
    runs = run_fingerprints(sentences)
    if known.isdisjoint(runs):
        return [sentences]
    stretches, start = [], 0
    for index, run in enumerate(runs):
        if run in known:
            stretches.append(sentences[start : max(start, index - LEAK_MARGIN)])
            start = index + LEAK_SENTENCES + LEAK_MARGIN
    return [stretch for stretch in [*stretches, sentences[start:]] if stretch]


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
    own = np.frombuffer(hashlib.shake_128(bare).digest(SKETCH_BINS), np.uint8)
    least = own.astype(np.uint32) | np.uint32(2**32 - 256)
    np.minimum.at(least, (hashes >> np.uint64(57)).astype(np.intp), hashes.astype(np.uint32))
    return least
