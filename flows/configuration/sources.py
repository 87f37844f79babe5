"""Finds the raw files that the settings name, or else those in the folder of `--data`."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from common import files
from common.errors import InputError
from common.parallel import side_by_side
from common.tables import SPLITS
from flows.configuration.sections import Settings, rows_of
from pipelines.reading.clutter import is_paperwork, is_system_file

SAMPLE = str(Path(__file__).parent.parent / "sample")
NONE = "none"

# What the store says of each file, by URL.
Found = dict[str, dict[str, Any]]


class Sources:
    """A role is a corpus, a set, `rocstories` or `vectors`. Its key is the setting that says where its files are."""

    def __init__(self, folder: str | None, settings: Settings) -> None:
        self.folder, self._settings = files.absolute(folder or SAMPLE), settings
        self._set_paths = {name: row["path"] for name, row in rows_of(settings, "sets").items()}
        # By role, the files that were passed over.
        self.paperwork: defaultdict[str, set[str]] = defaultdict(set)

    def has(self, role: str, key: str) -> bool:
        """Whether an optional role is meant to be there."""
        path = self._settings.get(key)
        return path != NONE and bool(path or files.exists(f"{self.folder}/{role}"))

    def has_sets(self) -> bool:
        paths = self._set_paths.values()
        return any(path not in ("", NONE) for path in paths) or ("" in paths and self._has_cloze_folder())

    def files(self, role: str, key: str) -> Found:
        is_set = key.startswith("sets.") or key in (f"data.{split}" for split in SPLITS)
        return self._set_file(role, key) if is_set else self._find(role, key)

    def _find(self, role: str, key: str) -> Found:
        optional = "" if key == "data.vectors" else f" ({key}={NONE} runs without it)"
        if path := self._settings.get(key):
            cure = f"Check {key}{optional}."
        else:
            path, cure = f"{self.folder}/{role}", f"Put the {role} files there, check --data, or set {key}{optional}."
        return find_files(path, cure, self.paperwork[role].add)

    def _set_file(self, name: str, key: str) -> Found:
        if self._set_paths[name] == NONE:
            return {}
        found = self._find(name, key) if self._set_paths[name] else self._in_cloze_folder(name)
        if len(found) > 1:
            names = " and ".join(map(files.name_of, list(found)[:5]))
            raise InputError(f"{names} could each be the {name} set. Set {key} to one of them.")
        return found

    def _has_cloze_folder(self) -> bool:
        """The sample's does not count once the user has named the validation or the test set."""
        if self.folder == SAMPLE and not self._settings["data.cloze"] and any(map(self._set_paths.get, SPLITS)):
            return False
        return self.has("cloze", "data.cloze")

    def _in_cloze_folder(self, split: str) -> Found:
        if not self._has_cloze_folder():
            return {}
        taken = {files.absolute(path) for path in self._set_paths.values() if path}
        unnamed = {url: info for url, info in self._find("cloze", "data.cloze").items() if url not in taken}
        found = {url: info for url, info in unnamed.items() if _split_of(url) == split}
        if not found and (unknown := [url for url in unnamed if not _split_of(url)]):
            raise InputError(
                f"The name of {unknown[0]} does not say whether it is the validation or the test set. "
                f"Set data.validation and data.test, each to a file or to {NONE}."
            )
        return found


def _split_of(url: str) -> str | None:
    # The task's own name holds the word "test".
    words = set(re.findall("[a-z]+", re.sub(r"cloze[\W_]*test(?=.*(?:test|val|dev))", "", files.name_of(url).lower())))
    named = [
        split
        for split, known in (("validation", {"val", "valid", "validation", "dev"}), ("test", {"test"}))
        if words & known
    ]
    return named[0] if len(named) == 1 else None


def find_files(location: str, cure: str, pass_over: Callable[[str], None] = lambda url: None) -> Found:
    """The files of a path, folder, glob or URL. `pass_over` is told of each README or licence among them."""
    try:
        found = _expand(files.absolute(location))
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or location} does not exist or cannot be reached. {cure}") from None
    for url, info in list(found.items()):
        if url != files.absolute(location) and is_paperwork(url, info["size"] or 0):
            pass_over(url)
            del found[url]
    if not found:
        raise InputError(f"{location} is empty: it holds no files. {cure}")
    return found


def paperwork_notice(urls: Iterable[str]) -> str:
    return f"taken for a README or a licence, and not read: {', '.join(urls)}. If it is a book, rename it"


def _expand(location: str) -> Found:
    filesystem, path = files.locate(location)
    prefix = "" if files.is_local(location) or "://" in path else location.removesuffix(path)
    is_web = location.startswith(("http://", "https://"))
    if glob.has_magic(path.partition("?")[0] if is_web else path) and not filesystem.exists(path):
        matches = [prefix + name for name in sorted(filesystem.glob(path)) if not is_system_file(files.name_of(name))]
        expanded = side_by_side(_expand, matches, files.readers_for(location))
        return {url: info for found in expanded for url, info in found.items()}
    info = files.info(location)
    # A web server answers for a folder with a page of links.
    if is_web and info.get("mimetype") == "text/html" and not Path(files.name_of(path)).suffix:
        links = {link.rstrip("/") for link in filesystem.ls(f"{path}/", detail=False) if "?" not in link}
        inside = [link for link in sorted(links) if link != path and not is_system_file(files.name_of(link))]
        return {url: info for link in inside for url, info in _expand(link).items()}
    if files.is_local(location) and Path(path).is_dir():  # Walked by hand, so that a broken link is named.
        names = sorted(f"{child.name}/" if child.is_dir() else child.name for child in Path(path).iterdir())
        inside = [f"{path}/{name.rstrip('/')}" for name in names if not is_system_file(name)]
        return {url: info for child in inside for url, info in _expand(child).items()}
    if info["type"] == "directory":
        return {
            f"{location}/{name}": listed
            for name, listed in files.listing(location).items()
            if not is_system_file(name) and name[-1:] not in "/"
        }
    return {location: info}
