"""Records where `fetch` got each file. The record is kept beside the files, so it moves with their folder."""

import posixpath
import re
from contextlib import suppress
from typing import TypedDict
from urllib.parse import urlsplit

from common import files
from flows.config.data_folder import NONE, is_data_setting
from flows.config.schema import Settings
from flows.config.sources import FOLDERS, is_folder_or_bucket

# The file is hidden, so that it is not read as data.
ORIGINS_FILE = ".sources.json"
FORMAT_VERSION = 1


class Origin(TypedDict):
    # The hash of the fetched file. If the file is edited or replaced, this origin no longer applies to it.
    sha256: str
    url: str
    source: str
    terms: str
    # The argument of `fetch`: "starter" or "wikipedia".
    fetched_as: str


Origins = dict[str, Origin]


def read_origins(folder: str) -> Origins:
    """Returns the origins by file name, or an empty dictionary if the record is missing or damaged."""
    # The record is optional, so a failure to read it must not stop a run. Each storage library has its own errors.
    with suppress(Exception):
        record = files.read_json(f"{folder}/{ORIGINS_FILE}")
        if record["format_version"] == FORMAT_VERSION:
            return {name: origin for name, origin in record["files"].items() if _is_origin(origin)}
    return {}


def _is_origin(entry: dict[str, object]) -> bool:
    return all(isinstance(entry.get(field), str) for field in Origin.__annotations__)


def write_origins(folder: str, origins: Origins) -> None:
    files.write_json(f"{folder}/{ORIGINS_FILE}", {"format_version": FORMAT_VERSION, "files": origins})


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def is_source_setting(key: str) -> bool:
    """Returns whether the key is `corpora.NAME.source` or `sets.NAME.source`, which says where data came from."""
    return bool(re.fullmatch(r"(corpora|sets)\.[^.]+\.source", key))


def recorded_origins(data: str, settings: Settings) -> Origins:
    """Returns the origins by SHA-256 hash, from the folders that `--data` and the settings name."""
    folders = [f"{data}/{name}" for name in FOLDERS] if data and is_folder_or_bucket(data) else []
    for key, path in settings.items():
        if is_data_setting(key) and path not in ("", NONE) and is_folder_or_bucket(path):
            # The path may be a folder, or a file or glob within one.
            location = files.absolute(path)
            folders += [location, posixpath.dirname(location)]
    return {origin["sha256"]: origin for folder in dict.fromkeys(folders) for origin in read_origins(folder).values()}
