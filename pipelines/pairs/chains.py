"""Writes pairs. A pair is one training example: a target sentence, with the sentences before it as its context.

Pairs are taken from chains. A chain is a window of consecutive sentences, and each of its sentences may be a target.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from common.job import Counts
from common.tables import PAIRS, write_table

ROW_GROUP_SENTENCES = 4096


def cut_chains(sentences: list[str], length: int, offset: int) -> list[list[str]]:
    """Cuts a passage into chains of up to `length` sentences.

    If the passage needs more than one chain, the first chain has `offset % length + 1` sentences.
    """
    first = offset % length + 1 if len(sentences) > length else length
    return [sentences[:first], *(sentences[i : i + length] for i in range(first, len(sentences), length))]


class PairWriter:
    """Writes one shard. A chain never spans row groups, so dictionary encoding stores each context sentence once."""

    def __init__(self, source: str, is_target: Callable[[str], bool] = bool) -> None:
        self.source = source
        self.is_target = is_target
        self.pairs = 0
        self.chains = 0
        self._groups: list[pa.Table] = []
        self._sentences: list[str] = []
        # For each pair: (document id, chain number, target's position in the chain, chain's start in `_sentences`).
        self._rows: list[tuple[str, int, int, int]] = []

    def add(self, doc_id: str, number: int, chain: list[str]) -> None:
        start = len(self._sentences)
        rows = [(doc_id, number, position, start) for position, text in enumerate(chain) if self.is_target(text)]
        if rows:
            self._sentences += chain
            self._rows += rows
            self.pairs += len(rows)
            self.chains += 1
        if len(self._sentences) >= ROW_GROUP_SENTENCES:
            self._finish_row_group()

    def _finish_row_group(self) -> None:
        doc_ids, numbers, positions, starts = zip(*self._rows, strict=True)
        position = np.array(positions, np.int32)
        start = np.array(starts, np.int32)
        offsets = np.append(0, np.cumsum(position)).astype(np.int32)
        # Row i's context is `sentences[start[i] : start[i] + position[i]]`. List those indices for all rows at once.
        context_indices = np.arange(offsets[-1], dtype=np.int32) + np.repeat(start - offsets[:-1], position)
        sentences = pa.array(self._sentences, pa.string())
        # To save memory, contexts are kept as indices into the sentences until their row group is written.
        context = pa.ListArray.from_arrays(offsets, pa.DictionaryArray.from_arrays(context_indices, sentences))
        columns = [
            [self.source] * len(doc_ids),
            doc_ids,
            numbers,
            position,
            context,
            sentences.take(start + position),
        ]
        self._groups.append(pa.table(columns, names=PAIRS.names))
        self._sentences = []
        self._rows = []

    def write(self, url: str) -> list[str]:
        """Writes the shard and returns `[url]`. If there are no pairs, writes nothing and returns `[]`."""
        if self._rows:
            self._finish_row_group()
        if not self._groups:
            return []
        dictionary_columns = ["source", "doc_id", "position", "context.list.element"]
        groups = (group.cast(PAIRS) for group in self._groups)
        write_table(url, groups, PAIRS, use_dictionary=dictionary_columns, dictionary_pagesize_limit=2**28)
        return [url]

    def size(self) -> Counts:
        return {"pairs": self.pairs, "chains": self.chains}
