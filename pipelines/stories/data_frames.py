"""The rows of a JSON file, which pandas may have written as one object for the whole table."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pipelines.stories.texts import json_values

_COLUMN_NAME = re.compile("choice|pred|score|prob|label|answer|ending|option|sentence|context", re.IGNORECASE)


def json_rows(url: str) -> Iterator[tuple[int, Any]]:
    """Each with its number."""
    values = json_values(url)
    first = list(islice(values, 2))
    rows = _data_frame_rows(first[0][1]) if len(first) == 1 else None
    return chain(first, values) if rows is None else enumerate(rows, 1)


def _data_frame_rows(value: Any) -> Iterable[dict[str, Any]] | None:
    """For each `orient` of `DataFrame.to_json` that gives one object. The index becomes a column."""
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("data"), list):
        if "schema" in value:
            return value["data"]
        if isinstance(columns := value.get("columns"), list) and all(type(row) is list for row in value["data"]):
            labelled = zip(value.get("index") or range(len(value["data"])), value["data"], strict=False)
            return ({"index": label, **dict(zip(map(str, columns), row, strict=False))} for label, row in labelled)
    first = next(iter(value.values()))
    if not all(isinstance(inner, dict) and inner.keys() == first.keys() for inner in value.values()):
        return None
    if _are_columns(first) and not _are_columns(value):
        return ({"index": label, **row} for label, row in value.items())
    return ({"index": label, **{name: column[label] for name, column in value.items()}} for label in first)


def _are_columns(names: Iterable[str]) -> bool:
    return any(map(_COLUMN_NAME.search, names))
