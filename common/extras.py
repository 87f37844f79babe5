"""Lists the packages of an extra in pyproject.toml.

The Dockerfiles run this file as a standalone script: `python extras.py NAME`.
"""

import re
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

PROJECT = "storycloze"


@cache
def requirements(extra: str) -> tuple[str, ...]:
    """Returns the extra's requirements, including those of any extras that it refers to."""
    expanded: list[str] = []
    for requirement in _declared_requirements(extra):
        if others := re.fullmatch(rf"{PROJECT}\[(.+)\]", requirement):
            expanded += [included for other in others[1].split(",") for included in requirements(other)]
        else:
            expanded.append(requirement)
    return tuple(dict.fromkeys(expanded))


def _declared_requirements(extra: str) -> list[str]:
    """Reads pyproject.toml if this file is in a source checkout, and the installed package's metadata otherwise."""
    file = Path(__file__).parents[1] / "pyproject.toml"
    project = tomllib.loads(file.read_text("utf-8")).get("project", {}) if file.exists() else {}
    if project.get("name") == PROJECT:
        return project["optional-dependencies"][extra]
    lines = (line.partition(";") for line in metadata.requires(PROJECT) or [])
    return [requirement for requirement, _, marker in lines if re.search(f"extra == .{extra}.$", marker)]


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
