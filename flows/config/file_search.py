"""Expands a path, folder, glob or URL into the data files that it names.

Auxiliary files, such as a README, are not data. Neither is a store, which is a folder of pipeline outputs and runs.
"""

import glob
import posixpath
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common import files
from common.errors import InputError
from common.parallel import thread_map
from pipelines.funnel import skipped_files_notice
from pipelines.reading.formats import is_auxiliary_file, is_system_file

_MODEL_FILES = ("system.json", "model.safetensors")
# Matches the URL of a run's record or of an artifact's file. Group 1 is the URL of the store.
_IN_A_STORE = re.compile(r"(.*)/(?:runs/\d{16,}-[0-9a-f]{6}\.json|[\w-]+/[0-9a-f]{12}-\d+/.+)")

# Maps each file's URL to its metadata from `files.info`, such as its size.
FileInfos = dict[str, dict[str, Any]]


class NoDataError(InputError):
    """Raised for a folder that holds only auxiliary files, such as a loading script and a README."""


def find_files(
    location: str,
    hint: str,
    on_skipped_file: Callable[[str], None] = lambda url: None,
    store: str = "",
    on_skipped_store: Callable[[str], None] = lambda url: None,
) -> FileInfos:
    """Returns the files of a path, folder, glob or URL, skipping auxiliary files, stores and models within it.

    `hint` is appended to error messages, and `store` is the current run's store. `on_skipped_file` is called with the
    URL of each auxiliary file, and `on_skipped_store` with the URL of each store or model folder that is skipped.
    """
    root = files.absolute(location)
    if root == store:
        raise InputError(f"{location} is also the store. Choose another --store.")
    try:
        infos = _expand(root, "" if _is_within(root, store) else store)
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or location} does not exist or cannot be reached. {hint}") from None
    candidates = {match[1] for match in map(_IN_A_STORE.fullmatch, infos) if match}
    stores = {store, *(folder for folder in candidates if files.exists(f"{folder}/runs"))}
    models = {posixpath.dirname(url) for url in infos if files.name_of(url) in _MODEL_FILES}
    for excluded in sorted(stores | models):
        if excluded and not _is_within(root, excluded):
            if (excluded == store and _is_within(excluded, root)) or any(_is_within(url, excluded) for url in infos):
                on_skipped_store(excluded)
            infos = {url: info for url, info in infos.items() if not _is_within(url, excluded)}
    if not infos:
        raise InputError(f"{location} is empty: it holds no files. {hint}")
    auxiliary = [url for url, info in infos.items() if url != root and is_auxiliary_file(url, info["size"] or 0)]
    for url in auxiliary:
        on_skipped_file(url)
        del infos[url]
    if not infos:
        raise NoDataError(f"{location} holds no data. Its files were {skipped_files_notice(auxiliary)}. {hint}")
    return infos


def _is_within(url: str, folder: str) -> bool:
    return bool(folder) and f"{url}/".startswith(f"{folder}/")


def _expand(location: str, store: str = "") -> FileInfos:
    """Lists files recursively. The store is skipped, because its files come and go during a run."""
    if _is_within(location, store):
        return {}
    filesystem, path = files.locate(location)
    prefix = "" if files.is_local(location) or "://" in path else location.removesuffix(path)
    is_web = location.startswith(("http://", "https://"))
    if glob.has_magic(path.partition("?")[0] if is_web else path) and not filesystem.exists(path):
        matches = [prefix + name for name in sorted(filesystem.glob(path)) if not is_system_file(files.name_of(name))]
        expanded = thread_map(partial(_expand, store=store), matches, files.max_readers(location))
        return {url: info for infos in expanded for url, info in infos.items()}
    info = files.info(location)
    # A web server returns a folder as a page of links, so follow the links.
    if is_web and info.get("mimetype") == "text/html" and not Path(files.name_of(path)).suffix:
        links = {link.rstrip("/") for link in filesystem.ls(f"{path}/", detail=False) if "?" not in link}
        inside = [link for link in sorted(links) if link != path and not is_system_file(files.name_of(link))]
        return {url: info for link in inside for url, info in _expand(link).items()}
    if files.is_local(location) and Path(path).is_dir():  # Visit each child, so an error can name a broken symlink.
        names = sorted(f"{child.name}/" if child.is_dir() else child.name for child in Path(path).iterdir())
        inside = [f"{path}/{name.rstrip('/')}" for name in names if not is_system_file(name)]
        return {url: info for child in inside for url, info in _expand(child, store).items()}
    if info["type"] == "directory":
        return {
            f"{location}/{name}": listed
            for name, listed in files.listing(location).items()
            if name and not name.endswith("/") and not is_system_file(name)
        }
    return {location: info}
