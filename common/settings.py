"""How a setting is declared. Sections of settings are frozen dataclasses of such fields."""

from dataclasses import field
from typing import Any


def setting(
    default: Any,
    doc: str,
    *,
    least: float | None = None,
    most: float | None = None,
    choices: tuple[str, ...] = (),
    operational: bool = False,
) -> Any:
    """An operational setting cannot change a stage's output, so it is no part of a cache key."""
    return field(
        default=default,
        metadata={"doc": doc, "least": least, "most": most, "choices": choices, "operational": operational},
    )
