"""The built-in filters. Like a user's filter, each takes a text and its options, and returns true to keep the text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from common.errors import InputError
from pipelines.settings import FilterSettings

# A long document's language is the majority vote of up to this many evenly spaced excerpts. A foreign preface or
# quotation is then outvoted, and the cost does not grow with the document.
EXCERPTS = 5
EXCERPT_CHARACTERS = 1000


def regex(text: str, pattern: str, keep: bool = False) -> bool:
    """Drops text that contains a match. With `keep`, drops all other text instead."""
    return bool(re.search(pattern, text)) == keep


def _check_regex(pattern: object, keep: object = False) -> None:
    if not isinstance(pattern, str) or not pattern:
        raise InputError(f"pattern must be a regular expression, not {pattern!r}. Quote it, as in pattern='{pattern}'.")
    if "\b" in pattern:
        raise InputError(r"pattern has a backspace, which is what \b means in TOML's double quotes. Use single quotes.")
    if not isinstance(keep, bool):
        raise InputError(f"keep must be true or false, not {keep!r}.")
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InputError(f"pattern {pattern} is not a valid regular expression: {error}. Correct it.") from None


def english(text: str) -> bool:
    """Keeps text that is mostly in English."""
    from py3langid import classify  # Imported here, so that a run without this filter does not need the package.

    count = max(1, min(EXCERPTS, len(text) // EXCERPT_CHARACTERS))
    if count == 1:
        return classify(text)[0] == "en"
    part = len(text) // count
    starts = (number * part + (part - EXCERPT_CHARACTERS) // 2 for number in range(count))
    votes = sum(classify(text[start : start + EXCERPT_CHARACTERS])[0] == "en" for start in starts)
    return 2 * votes >= count


class BuiltIn(NamedTuple):
    function: Callable[..., bool]
    # Whether the function gets each "sentence" or each "document", if the settings have `level = "auto"`.
    level: str = "sentence"
    # The packages whose versions enter the cache key when the filter is used.
    libraries: tuple[str, ...] = ()
    # Takes the options, and raises InputError if a value is invalid.
    check_options: Callable[..., None] | None = None


BUILT_IN_FILTERS = {
    "regex": BuiltIn(regex, check_options=_check_regex),
    "english": BuiltIn(english, level="document", libraries=("py3langid",)),
}


def level_of(declared: FilterSettings) -> str:
    if declared.level != "auto":
        return declared.level
    return BUILT_IN_FILTERS[declared.function].level if declared.function in BUILT_IN_FILTERS else "sentence"


def libraries_of(declared: FilterSettings) -> tuple[str, ...]:
    built_in = BUILT_IN_FILTERS.get(declared.function)
    return (*declared.libraries, *(built_in.libraries if built_in else ()))
