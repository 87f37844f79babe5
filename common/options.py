"""Handles the options of a user's scorer or network. A value `env:NAME` reads a secret from the environment."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from common.errors import InputError

ENV_PREFIX = "env:"
_REFERENCE = re.compile(rf"{ENV_PREFIX}([A-Za-z_]\w*)")


def map_options(options: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """Returns the options with each value, at any depth, replaced by `change(dotted_name, value)`."""
    prefix = f"{name}." if name else ""
    if isinstance(options, dict):
        return {key: map_options(value, change, f"{prefix}{key}") for key, value in options.items()}
    if isinstance(options, list | tuple):
        return type(options)(map_options(value, change, f"{prefix}{index}") for index, value in enumerate(options))
    return change(name, options)


def option_values(options: Any) -> Iterator[tuple[str, Any]]:
    """Yields each value with its dotted name, such as `headers.Authorization`."""
    values: dict[str, Any] = {}
    map_options(options, values.setdefault)
    yield from values.items()


def variable_in(value: Any) -> str | None:
    """Returns NAME if the value is `env:NAME`."""
    reference = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return reference[1] if reference else None


def variables_in(options: Any) -> list[str]:
    return [variable for _, value in option_values(options) if (variable := variable_in(value))]


def reference_for(system: str, option: str) -> str:
    """Returns the reference that is stored in place of a plain-text credential.

    For the system `judge` and the option `api_key`, this is `env:STORYCLOZE_JUDGE_API_KEY`.
    """
    return ENV_PREFIX + re.sub(r"\W", "_", f"storycloze_{system}_{option}", flags=re.ASCII).upper()


def resolve_secrets(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options with each `env:NAME` read from the environment."""

    def resolve(name: str, value: Any) -> Any:
        if not (variable := variable_in(value)):
            return value
        if variable not in os.environ:
            raise InputError(
                f"The option {name} is read from the environment variable {variable}, which is not set. "
                "The option's value is never stored, so set that variable to the value."
            )
        return os.environ[variable]

    return map_options(options, resolve)
