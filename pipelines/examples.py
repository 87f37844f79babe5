"""Keeps a small random sample of the text that a stage dropped, for each drop reason.

The sample holds the distinct texts with the lowest hashes. It therefore does not depend on the order of the input, or
on how the input was divided among workers.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from common import files
from common.job import DROPPED, UNKNOWN_FILE

EXAMPLES_PER_REASON = 20
# A longer text is cut to this many characters.
MAX_CHARACTERS = 500
_HASH_LIMIT = 2**32

StoredExamples = list[dict[str, Any]]


class Origin(NamedTuple):
    """Says where a text came from. `source` names the corpus or data set, and `member` is as in `Segment`."""

    source: str = ""
    # An index into the corpus's list of files.
    file_number: int = UNKNOWN_FILE
    member: str = ""
    document: str = ""


class Example(NamedTuple):
    # What was dropped, such as "documents" or "sentences".
    unit: str
    reason: str
    text: str
    origin: Origin


class ExampleSample:
    """Holds up to EXAMPLES_PER_REASON examples for each source, unit and reason."""

    def __init__(self) -> None:
        # For each (source, unit, reason), maps an example's (hash, text) to its origin.
        self._groups: defaultdict[tuple[str, str, str], dict[tuple[int, str], Origin]] = defaultdict(dict)
        # For each full group, the highest hash in the group. A text with a higher hash is rejected at once.
        self._highest_hashes: dict[tuple[str, str, str], int] = {}

    def add(self, unit: str, reason: str, texts: Iterable[str], origin: Origin) -> None:
        group = origin.source, unit, reason
        highest_hash = self._highest_hashes.get(group, _HASH_LIMIT)
        for text in texts:
            encoded = text[:MAX_CHARACTERS].encode("utf-8", "replace")
            # A binary or oversized file has no text to show, so its origin is hashed instead.
            if (text_hash := zlib.crc32(encoded or repr(origin).encode())) <= highest_hash:
                highest_hash = self._insert(group, (text_hash, encoded.decode()), origin)

    def _insert(self, group: tuple[str, str, str], hash_and_text: tuple[int, str], origin: Origin) -> int:
        """Adds the example, and returns the highest hash that can still enter its group."""
        origins = self._groups[group]
        origins[hash_and_text] = min(origin, origins.get(hash_and_text, origin))
        if len(origins) > EXAMPLES_PER_REASON:
            del origins[max(origins)]
        if len(origins) == EXAMPLES_PER_REASON:
            self._highest_hashes[group], _ = max(origins)
        return self._highest_hashes.get(group, _HASH_LIMIT)

    def examples(self) -> list[Example]:
        return [
            Example(unit, reason, text, origin)
            for (_, unit, reason), origins in sorted(self._groups.items())
            for (_, text), origin in sorted(origins.items())
        ]

    def as_json(self) -> StoredExamples:
        return [example._asdict() | {"origin": example.origin._asdict()} for example in self.examples()]

    def merge(self, other: StoredExamples) -> None:
        """Adds the examples of another sample, such as a worker's."""
        for unit, reason, text, origin in examples_from_json(other):
            self.add(unit, reason, [text], origin)

    def write(self, folder: str) -> None:
        files.write_json(f"{folder}/{DROPPED}", self.as_json())


def examples_from_json(stored: StoredExamples) -> list[Example]:
    return [Example(each["unit"], each["reason"], each["text"], Origin(**each["origin"])) for each in stored]
