"""Declares settings. A section of settings, such as `pairs`, is a frozen dataclass whose fields use `setting()`."""

import math
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any

from common.user_code import is_user_class

# The default maximum of a numeric setting. Larger numbers would overflow the libraries' numeric types.
LARGEST = {int: 10**18, float: 1e30}
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a list",
    dict: "a table",
}


@dataclass(frozen=True)
class Setting:
    default: Any
    doc: str
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    # Whether the value may also name a user's class, as `file.py:Class`.
    or_class: bool = False
    # Whether the setting is left out of cache keys. Use it for a setting that cannot change a stage's output.
    operational: bool = False

    @property
    def kind(self) -> type:
        return type(self.default)

    def unmet_requirement(self, value: Any) -> str | None:
        """Returns the requirement that the value fails, such as "at least 1", or None if the value is valid."""
        kinds = (int, float) if self.kind is float else (self.kind,)
        if not any(type(value) is kind for kind in kinds) or (isinstance(value, float) and not math.isfinite(value)):
            return _TYPE_DESCRIPTIONS[self.kind]
        if self.kind in LARGEST:
            return self._unmet_range(value)
        if not self.choices or value in self.choices or (self.or_class and is_user_class(value)):
            return None
        choices = (*self.choices, "file.py:Class") if self.or_class else self.choices
        return f"one of {', '.join(choices)}"

    def _unmet_range(self, number: float) -> str | None:
        if self.minimum is not None and number < self.minimum:
            return f"at least {self.minimum}"
        if number > (maximum := self.maximum or LARGEST[self.kind]):
            return f"at most {maximum:,}"
        return None


def setting(default: Any, doc: str, **rules: Any) -> Any:
    """Declares a field of a section. `rules` takes the other fields of `Setting`, such as `minimum=0`."""
    return field(default_factory=lambda: copy(default), metadata={"setting": Setting(default, doc, **rules)})


def settings_of(section: type) -> dict[str, Setting]:
    return {member.name: member.metadata["setting"] for member in fields(section) if member.init}
