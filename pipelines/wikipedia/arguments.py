"""A template's arguments."""

import re

_ARGUMENT = re.compile(r"(?:[^|\[]++|\[\[[^\[\]]*+\]\]|\[)*+\|")
_NAMED = re.compile(r"\s*+([\w -]{1,40})=")


class Arguments(dict[str, str]):
    """By name; positional ones are named "1", "2" and so on. A renderer that meets a missing one gives up."""

    def __init__(self, text: str) -> None:
        position = 0
        for argument in _ARGUMENT.findall(text + "|") if text else ():
            if named := _NAMED.match(argument):
                self[named[1].strip()] = argument[named.end() : -1].strip()
            else:
                position += 1
                self[str(position)] = argument[:-1].strip()

    @property
    def positional(self) -> list[str]:
        return [self[name] for name in sorted(filter(str.isdecimal, self), key=int) if self[name]]

    def first(self, *names: str) -> str:
        """The first of these that has a value."""
        return self[next((name for name in names if self.get(name)), "")]
