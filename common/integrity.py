"""Checks files against their recorded sizes or hashes. Used for artifacts, model folders and Beam work items."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Damage(NamedTuple):
    name: str
    # False if the file exists but differs from its record.
    is_missing: bool


def find_damage(recorded: Mapping[str, object], measure: Callable[[str], object]) -> Damage | None:
    """Returns the first file that does not match its record, or None if all files are intact.

    Args:
        recorded: The expected size, hash or both, by file name.
        measure: Returns the current value for a file name, or None if the file is missing. The caller supplies this
            function, so that it can use a cache or an object store's checksum instead of reading the file.
    """
    for name, expected in recorded.items():
        current = measure(name)
        if current != expected:
            return Damage(name, is_missing=current is None)
    return None
