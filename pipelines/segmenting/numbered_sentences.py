"""Rebuilds documents from a table whose rows are numbered sentences, such as the one that `sentences --out` writes.

Rows may have been removed or reordered, so only `position` and `passage` show which sentences were consecutive.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from pipelines.reading.corpus_tables import CorpusRow, CorpusTable

# To bound memory use, rows are sorted within windows of at least this many rows.
WINDOW_ROWS = 200_000

# A document's name, and its runs of consecutive sentences.
NumberedDocument = tuple[str | None, list[list[str]]]


def numbered_documents(table: CorpusTable) -> Iterator[NumberedDocument]:
    """Yields each document's name and its runs of consecutive sentences."""
    columns = _document_columns(table.sample)
    window: defaultdict[tuple[str | None, ...], list[CorpusRow]] = defaultdict(list)
    size = 0
    for row in _with_positions(table):
        document_key = (row.file, row.document, *map(row.names.get, columns))
        if size >= 2 * WINDOW_ROWS or (size >= WINDOW_ROWS and document_key not in window):
            for rows in window.values():
                yield from _documents_in(rows)
            window.clear()
            size = 0
        window[document_key].append(row)
        size += 1
    for rows in window.values():
        yield from _documents_in(rows)


def _with_positions(table: CorpusTable) -> Iterator[CorpusRow]:
    """Returns the rows. If the table has no `position` values, each row's index in the file is used instead."""
    if table.has_positions:
        return table.rows
    return (row._replace(position=position) for position, row in enumerate(table.rows))


def _document_columns(sample: list[CorpusRow]) -> list[str]:
    """Returns the columns that identify a row's document.

    Prefers `doc_id` and columns with repeated values, because a column of unique values may be just a row id.
    """
    columns = list(sample[0].names)
    repeated = [column for column in columns if len({row.names.get(column) for row in sample}) < len(sample)]
    return [column for column in columns if column == "doc_id" or column in repeated] or columns


def _documents_in(rows: list[CorpusRow]) -> Iterator[NumberedDocument]:
    """Splits rows that share a title or id into documents. If a position repeats, the rows hold several documents."""
    name = rows[0].document or rows[0].name
    positions = [row.position for row in rows if row.position is not None]
    if name and len(set(positions)) == len(positions):
        rows = sorted(rows, key=lambda row: (row.position is None, row.position or 0))
    runs = [[rows[0].text]]
    for before, row in pairwise(rows):
        if before.position is not None and row.position is not None and row.position <= before.position:
            yield name, runs
            runs = []
        if not _are_consecutive(before, row):
            runs.append([])
        runs[-1].append(row.text)
    yield name, runs


def _are_consecutive(before: CorpusRow, row: CorpusRow) -> bool:
    if before.passage != row.passage or not before.text.strip() or not row.text.strip():
        return False
    return before.position is not None and row.position == before.position + 1
