"""Checks that a container or a remote worker runs the same code as the launcher, which computed the cache key.

The *launcher* is the process that starts a stage.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from common.errors import InputError

ROOT = Path(__file__).parents[1]


@cache
def library_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "absent"


def minor_version(version: str) -> str:
    return ".".join(version.split(".")[:2])


@cache
def _package_digest(package: str) -> str:
    sources = (path.read_text("utf-8") for path in sorted((ROOT / package).rglob("*.py")))
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:12]


def versions_of(names: Iterable[str]) -> dict[str, str]:
    """Returns a source hash for each of this project's packages, and the major and minor version of each library."""
    project_packages = ("common", "model", "pipelines")
    return {
        name: _package_digest(name) if name in project_packages else minor_version(library_version(name))
        for name in names
    }


def require_same_versions(launcher: dict[str, str]) -> None:
    here = versions_of(launcher)
    if different := [
        f"{name} is {here[name]}, not {wanted}" for name, wanted in launcher.items() if here[name] != wanted
    ]:
        raise InputError(
            f"The code in the image or on the worker differs from the launcher's: {'; '.join(different)}. "
            "Rebuild the image from this version, or install this version on the workers."
        )
