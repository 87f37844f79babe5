"""Passes in-memory tables to the file readers, so that tables and files are parsed in the same way."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from common import files
from common.errors import InputError

_MEMORY_FOLDER = re.compile("memory://python-[0-9a-f]{32}/")


@contextmanager
def as_location(table: Any, name: str) -> Iterator[str]:
    """Yields the URL of an in-memory JSON Lines copy of `table`. A path or a set's name is yielded unchanged."""
    if isinstance(table, str | os.PathLike):
        yield os.fspath(table)
        return
    text = "".join(json.dumps(row, default=_json_value) + "\n" for row in _rows_of(table, name))
    if not text:
        raise InputError(f"{name} is empty.")
    folder = f"memory://python-{uuid.uuid4().hex}"
    url = f"{folder}/{name.replace('/', '-')}.jsonl"
    files.write_bytes(url, text.encode())
    try:
        yield url
    except InputError as error:
        raise InputError(without_memory_paths(str(error))) from None
    finally:
        files.remove(folder)


def without_memory_paths(message: str) -> str:
    return re.sub(rf"{_MEMORY_FOLDER.pattern}(.*?)\.jsonl", r"\1", message)


def _rows_of(table: Any, name: str) -> list[dict[str, Any]]:
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        return [{str(key): value for key, value in row.items()} for row in table]
    if hasattr(table, "with_format") and not isinstance(table, Mapping) and hasattr(table, "__len__"):
        table = table.with_format("arrow")[:]  # A Hugging Face data set, with any selection or shuffle applied.
    if hasattr(table, "reset_index") and hasattr(table, "columns") and list(table.index) != list(range(len(table))):
        table = table.reset_index(drop="index" in table.columns or table.index.name in table.columns)
    try:
        return pa.table(table).to_pylist()
    except (TypeError, ValueError, AttributeError, pa.ArrowException) as error:
        detail = f" ({error.args[-1]})" if hasattr(table, "columns") else ""
        raise InputError(
            f"{name} is of the type {type(table).__name__}, which cannot be read as a table{detail}. Give a path, a "
            "list of dicts, a DataFrame, an Arrow table, or one split of a Hugging Face data set."
        ) from None


def _json_value(value: Any) -> Any:
    """Converts values that JSON does not support: numpy and torch values to lists or numbers, and others to text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
